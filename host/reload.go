package host

import (
	"bytes"
	"context"
	"os"
	"reflect"
	"time"

	"countersign.example/countersign/internal/config"
)

// reloadPoll is used instead of file events, which miss editors' renames and mounted config maps.
const reloadPoll = 250 * time.Millisecond

// watchConfig follows the file. A faulty one is reported, and the last good one stays in force.
func (h *host) watchConfig(ctx context.Context) error {
	ticker := time.NewTicker(reloadPoll)
	defer ticker.Stop()
	loaded, previous, reported := h.config.Text(), h.config.Text(), ""
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		text, err := os.ReadFile(h.Config)
		// Half of a file can be a valid config, so wait until two readings agree.
		settled := err == nil && bytes.Equal(text, previous)
		if previous = text; !settled {
			reported = ""
		}
		if !settled || bytes.Equal(text, loaded) {
			continue
		}
		// A failure is tried again, since its cause may be a missing secret or an outage.
		switch err := h.reload(ctx, text); {
		case err == nil:
			loaded = text
			h.Log.Info("reloaded the config")
		case err.Error() != reported && ctx.Err() == nil:
			reported = err.Error()
			h.Log.Error("the changed config is not in force", "error", err)
		}
	}
}

func (h *host) reload(ctx context.Context, text []byte) error {
	c, err := config.Parse(h.Config, text)
	if err != nil {
		return err
	}
	channels, err := h.openChannels(c)
	if err != nil {
		return err
	}
	if err := h.loadTargets(c); err != nil {
		return err
	}
	if h.notifier != nil {
		if err := h.notifier.Use(ctx, channels); err != nil {
			return err
		}
	}
	h.current.Store(c)
	if err := h.seed(ctx, c); err != nil {
		return err
	}
	if c.Listen != h.config.Listen || c.NATS != h.config.NATS || c.Extensions != h.config.Extensions || !reflect.DeepEqual(c.Web, h.config.Web) {
		h.Log.Warn("changes to listen, nats, web and extensions take effect at the next start")
	}
	return nil
}
