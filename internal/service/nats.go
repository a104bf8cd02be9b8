package service

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/internal/roomy"
)

const (
	queueGroup   = "review-service"
	drainTimeout = 5 * time.Second
)

// Run answers commands on the callers' connection and purges on schedule, until
// ctx ends. It then finishes the commands that it has taken.
func (s *Service) Run(ctx context.Context, callers *nats.Conn) error {
	var running sync.WaitGroup
	work := context.WithoutCancel(ctx)
	sub, err := callers.QueueSubscribe(api.CommandRoot+".>", queueGroup, func(msg *nats.Msg) {
		roomy.GoIn(&running, func() { s.answer(work, callers, msg) })
	})
	if err != nil {
		return fmt.Errorf("subscribe to commands: %w", err)
	}
	drained := make(chan struct{})
	sub.SetClosedHandler(func(string) { close(drained) })
	s.purgeOnSchedule(ctx)

	close(s.stopping)
	if sub.Drain() == nil {
		select {
		case <-drained:
		case <-time.After(drainTimeout):
			return nil // The server is gone, and no reply could reach a caller.
		}
	}
	running.Wait()
	_ = callers.FlushTimeout(drainTimeout) // A caller whose reply is lost asks again.
	return nil
}

// answer trusts the subject for the caller's identity: the server lets a
// connection publish only under its own principal.
func (s *Service) answer(ctx context.Context, callers *nats.Conn, msg *nats.Msg) {
	caller, verb, ok := api.ParseSubject(msg.Subject)
	// The server does not check reply subjects, so a caller could aim our reply at someone else.
	if !ok || (msg.Reply != "" && !strings.HasPrefix(msg.Reply, caller.InboxPrefix()+".")) {
		s.metrics.refusals.WithLabelValues("", "foreign_reply").Inc()
		s.Log.Info("command dropped: its reply subject is not under the caller's inbox prefix", "prefix", caller.InboxPrefix())
		return
	}
	reply, _ := s.Handle(ctx, caller, verb, msg.Data)
	if msg.Reply == "" {
		return
	}
	if int64(len(reply)) > callers.MaxPayload() {
		reply = Failure(refuse(api.CodeTooLarge, "the reply is over the server's max_payload; ask for a smaller page"))
	}
	if err := callers.Publish(msg.Reply, reply); err != nil {
		s.Log.Warn("reply not sent", "verb", verb, "error", err)
	}
}
