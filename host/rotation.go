package host

import (
	"context"
	"os"
	"sync/atomic"

	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/rollcall"
	"countersign.example/countersign/internal/stream"
)

// followKeys takes up rotated keys, and tells a rotation when the old ones can be revoked.
func (h *host) followKeys(parts *stack) error {
	self := rollcall.Process{PID: os.Getpid()}
	self.Host, _ = os.Hostname() // It only helps an operator to find the process.
	for _, role := range h.Roles {
		self.Roles = append(self.Roles, string(role))
	}
	var generation atomic.Int64
	generation.Store(int64(h.keys.Generation()))
	parts.run("key reload", func(ctx context.Context) error {
		for reported := ""; stream.Sleep(ctx, reloadPoll); {
			switch changed, err := h.keys.Reload(keys.Folder(h.Dir)); {
			case changed:
				// An event that the old key signed must be stored before that key is revoked.
				h.store.AwaitAppends()
				generation.Store(int64(h.keys.Generation()))
				h.Log.Info("signing with rotated keys", "generation", h.keys.Generation())
			case err != nil && err.Error() != reported:
				reported = err.Error()
				h.Log.Error("the key folder has changed, and cannot be read", "error", err)
			}
		}
		return nil
	})
	return rollcall.Answer(h.conn, func() rollcall.Process {
		p := self
		p.Generation = int(generation.Load())
		return p
	})
}
