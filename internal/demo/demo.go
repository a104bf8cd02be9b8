// Package demo tells the main story on real parts: a refund is proposed, approved
// and sent; its worker is killed mid-call; and the target is asked, not called again.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/payments"
	"countersign.example/countersign/internal/sandbox"
)

//go:embed demo.yaml
var configText string

const (
	timeLimit = 25 * time.Second
	id        = "refund/order-1042"
)

// WorkerCommand is the hidden command with which the demo runs its own binary as a worker.
const WorkerCommand = "demo-worker"

type story struct {
	out     io.Writer
	box     *sandbox.Sandbox
	bank    *payments.Server
	called  chan struct{}
	clients map[string]*client.Client
}

// Run fails unless the payment server counts exactly one refund and the ledger has it verified.
func Run(ctx context.Context, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	s := &story{out: out, called: make(chan struct{}, 1), clients: map[string]*client.Client{}}
	if s.bank, err = payments.Start(s.holdReply); err != nil {
		return err
	}
	defer s.bank.Close()
	s.box, err = sandbox.Start(ctx, "", strings.ReplaceAll(configText, "PAYMENTS", s.bank.URL),
		host.Options{Roles: []host.Role{host.Service, host.Projector, host.Reconciler}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.box.Close()) }()
	for _, name := range []string{"agent", "reviewer1", "reviewer2"} {
		if s.clients[name], err = s.box.Client(events.Scope{Tenant: "acme", Project: "billing"}, name); err != nil {
			return err
		}
		defer s.clients[name].Close()
	}
	s.say("Countersign and a payment server are running on loopback.\n")
	for _, chapter := range []func(context.Context) error{s.review, s.crash, s.recover, s.count} {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) say(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format+"\n", args...) }

// holdReply keeps the worker waiting after the refund is made, which is the worst moment to die.
func (s *story) holdReply(r *http.Request) {
	select {
	case s.called <- struct{}{}:
	default:
	}
	<-r.Context().Done()
}

func (s *story) propose(ctx context.Context) (api.Operation, error) {
	return s.clients["agent"].Propose(ctx, api.ProposeRequest{Kind: "refund", ID: id, Action: []byte(`{"order":"1042","amount":4200}`)})
}

func (s *story) review(ctx context.Context) error {
	op, err := s.propose(ctx)
	if err != nil {
		return err
	}
	s.say("1. The agent proposes %s: %s\n   %s", op.ID, op.Action, op.Advice)
	for i, name := range []string{"reviewer1", "reviewer2"} {
		if op, err = s.clients[name].Approve(ctx, id, op.Version, "matches the return"); err != nil {
			return err
		}
		s.say("%d. %s approves.\n   %s", i+2, name, op.Advice)
	}
	return nil
}

// withWorker runs a worker process for as long as during does, and then kills it.
func (s *story) withWorker(ctx context.Context, during func(pid int) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.CommandContext(ctx, self, WorkerCommand, s.box.Options.Config, s.box.NATS, "--dir", s.box.Options.Dir) //nolint:gosec // It is this program.
	worker.Stderr = os.Stderr
	if err := worker.Start(); err != nil {
		return err
	}
	defer func() { _, _ = worker.Process.Kill(), worker.Wait() }() // Wait only reports the kill.
	return during(worker.Process.Pid)
}

func (s *story) crash(ctx context.Context) error {
	return s.withWorker(ctx, func(pid int) error {
		select {
		case <-s.called:
		case <-ctx.Done():
			return errors.New("the worker never called the payment server")
		}
		s.say("4. A worker (process %d) stores its intent and POSTs the refund. The server makes it.", pid)
		s.say("5. SIGKILL: the worker dies before it hears the answer.")
		return nil
	})
}

func (s *story) recover(ctx context.Context) error {
	return s.withWorker(ctx, func(pid int) error {
		s.say("6. A new worker (process %d) starts, and sends nothing: an intent is on record.", pid)
		op, err := s.clients["agent"].Await(ctx, id)
		if err != nil {
			return fmt.Errorf("waiting for the receipt: %w", err)
		}
		s.say("7. The lease lapses. The reconciler asks the server, whose answer is: %s.", op.Verdict.Answer)
		if op, err = s.propose(ctx); err != nil {
			return err
		}
		s.say("8. The agent asks again, and gets the receipt: %s, %s, verified=%v.", op.Status, op.Outcome, op.Verified)
		if !op.Verified {
			return errors.New("the refund was not verified")
		}
		return nil
	})
}

func (s *story) count(ctx context.Context) error {
	timeline, err := client.Call(ctx, s.clients["agent"], api.History, api.HistoryRequest{Ref: api.Ref{ID: id}})
	if err != nil {
		return err
	}
	s.say("\nThe signed history:")
	for _, e := range timeline.Events {
		s.say("  %d  %-11s %s", e.Revision, e.Type, e.Gist())
	}
	refunds := s.bank.Count()
	s.say("\nRefunds counted by the payment server: %d", refunds)
	if refunds != 1 {
		return fmt.Errorf("the payment server made %d refunds, not one", refunds)
	}
	return nil
}
