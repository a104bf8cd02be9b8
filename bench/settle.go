package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bench"
)

type settleCmd struct {
	Intents int `default:"10000" help:"How many calls are in flight at the crash."`
}

// Run kills the server with every call in flight, lets the leases lapse, and times a start on the default limits.
func (c *settleCmd) Run(ctx context.Context, f *flags) error {
	const timeout = 40 * time.Second
	s := newSite(ctx, f.Bin, func(r *http.Request) { <-r.Context().Done() })
	defer s.close()
	const target = "            http: {url"
	server := s.serve(s.config("<= 2000", "> 0", target, fmt.Sprintf("            timeout: %s\n            concurrency: %d\n%s", timeout, c.Intents, target)))
	agent := s.client("agent")
	must(bench.Measure(ctx, manyCallers, c.Intents, func(ctx context.Context, _, n int) error {
		_, err := agent.Propose(ctx, api.ProposeRequest{Kind: "refund", ID: strconv.Itoa(n), Action: bench.Action(n, actionBytes)})
		return err
	}, nil))
	until(ctx, "every call is in flight", func() bool { return s.bank.Count() == c.Intents })
	_ = server.Stop(os.Kill) // It reports the kill.
	time.Sleep(timeout + 5*time.Second)

	took := seconds(func() {
		s.serve(s.config("<= 2000", "> 0"))
		ops := s.client("ops")
		until(ctx, "none is left", func() bool {
			page := must(client.Call(ctx, ops, api.List, api.ListRequest{Status: events.StatusResuming, Limit: 1}))
			return len(page.Operations) == 0 && page.Cursor == "" && !page.Lagging
		})
	})
	agent = s.client("agent")
	must(bench.Measure(ctx, manyCallers, c.Intents, func(ctx context.Context, _, n int) error {
		if op, err := agent.Get(ctx, strconv.Itoa(n)); !op.Verified {
			return fmt.Errorf("%d is not verified: %w", n, err)
		}
		return nil
	}, nil))
	report(fmt.Sprintf("settling %d stale intents, from the start of serve", c.Intents), "%.1f s; %d requests at the target", took, s.bank.Count())
	return nil
}
