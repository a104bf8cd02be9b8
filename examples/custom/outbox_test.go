package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host/hosttest"
)

const order = `{"payee":"Ada","amount":10.10}`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Rig {
		dir := t.TempDir()
		o := newOutbox(dir)
		return conformance.Rig{
			Connector: o, Verifier: o, Action: []byte(order), OtherAction: []byte(`{"payee":"Eve","amount":10.10}`), Deduplicates: true,
			Inject: func(fault conformance.Fault) {
				switch fault {
				case conformance.Down:
					o.dir = filepath.Join(dir, "not-mounted")
				case conformance.Refuse:
					check(t, os.WriteFile(filepath.Join(dir, "CLOSED"), nil, 0o600))
				case conformance.LoseAnswer:
					o.flush = func(context.Context, string) error { return errors.New("I/O error") }
				case conformance.Stall:
					o.flush = func(ctx context.Context, _ string) error {
						<-ctx.Done()
						return ctx.Err()
					}
				}
			},
			Count: func(id events.Digest) int {
				files, _ := filepath.Glob(filepath.Join(dir, id.Hex()+"*"))
				return len(files)
			},
		}
	})
}

func TestAnApprovedPaymentReachesTheOutbox(t *testing.T) {
	config, err := os.ReadFile("countersign.yaml")
	check(t, err)
	o := newOutbox(t.TempDir())
	h := hosttest.Start(t, string(config), o.plugInto)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()

	agent := h.Client("agent")
	_, err = agent.Propose(ctx, api.ProposeRequest{Kind: "payment", ID: "payment/77", Action: []byte(order)})
	check(t, err)
	_, err = h.Client("reviewer1").Approve(ctx, "payment/77", 1, "")
	check(t, err)
	op, err := agent.Await(ctx, "payment/77")
	check(t, err)

	written, err := os.ReadFile(filepath.Join(o.dir, op.Receipt.ExternalID))
	if err != nil || string(written) != order || !op.Verified || op.Verdict.Verifier != "outbox/1" {
		t.Errorf("the outbox holds %q (%v) for %+v", written, err, op)
	}
}
