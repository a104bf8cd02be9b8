// Command reviews takes reviews through a claim, a rejection, an edit, expiry,
// escalation, a restart and a duplicate request, on a real store in a temporary folder.
//
//	go run ./examples/reviews
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
)

//go:embed countersign.yaml
var config []byte

// must keeps the story short. A real program handles its errors.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// office is a running Countersign and a client for each of its principals.
type office struct {
	as   map[string]*client.Client
	stop func() error
}

func open(ctx context.Context, o host.Options) office {
	address, stop, err := host.Start(ctx, o)
	must(0, err)
	as := map[string]*client.Client{}
	for _, name := range []string{"agent", "reviewer1", "reviewer2", "manager"} {
		credentials := must(client.ReadCredentials(filepath.Join(o.Dir, "creds", "acme", "billing", name+".nk")))
		as[name] = must(client.Connect(address.NATS, credentials))
	}
	return office{as, stop}
}

func (o office) close() {
	for _, c := range o.as {
		c.Close()
	}
	must(0, o.stop())
}

func (o office) propose(ctx context.Context, id, action string) api.Operation {
	return must(o.as["agent"].Propose(ctx, api.ProposeRequest{Kind: "refund", ID: id, Action: []byte(action)}))
}

func show(what string, op api.Operation) {
	fmt.Printf("%-10s %s is %s at version %d: %s\n", what, op.ID, op.Status, op.Version, op.Action)
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	root := must(os.MkdirTemp("", "countersign-reviews-"))
	defer func() { must(0, os.RemoveAll(root)) }()
	var refunds atomic.Int32
	options := host.Options{
		Config: filepath.Join(root, "countersign.yaml"), Dir: filepath.Join(root, "data"), Log: slog.New(slog.DiscardHandler),
		Connectors: map[host.Target]connectors.Connector{
			host.TargetOf("acme", "billing", "refund"): connectors.Func(func(context.Context, connectors.Effect) events.Result {
				refunds.Add(1)
				return events.Result{Outcome: events.Succeeded}
			}),
		},
	}
	must(0, os.WriteFile(options.Config, config, 0o600))

	o := open(ctx, options)
	o.decide(ctx)
	o.propose(ctx, "order-3", `{"amount":300,"offer":true}`)
	o.propose(ctx, "order-4", `{"amount":400,"urgent":true}`)
	o.close()

	fmt.Println("restart")
	o = open(ctx, options)
	defer o.close()
	o.runOutOfTime(ctx)
	show("duplicate", o.propose(ctx, "order-2", `{"amount":9000}`))
	fmt.Println("refunds made:", refunds.Load())
}

func (o office) decide(ctx context.Context) {
	o.propose(ctx, "order-1", `{"amount":100}`)
	show("claim", must(client.Call(ctx, o.as["reviewer1"], api.Claim, api.ActRequest{Ref: api.Ref{ID: "order-1"}})))
	show("reject", must(o.as["reviewer1"].Reject(ctx, "order-1", 1, "the goods were not returned")))

	o.propose(ctx, "order-2", `{"amount":9000}`)
	edit := api.EditRequest{ActRequest: api.ActRequest{Ref: api.Ref{ID: "order-2"}, Version: 1}, Action: []byte(`{"amount":900}`)}
	show("edit", must(client.Call(ctx, o.as["reviewer1"], api.Edit, edit)))
	_, err := o.as["reviewer2"].Approve(ctx, "order-2", 1, "")
	fmt.Println("a vote on version 1 is refused:", api.CodeOf(err))
	must(o.as["reviewer2"].Approve(ctx, "order-2", 2, ""))
	show("approve", must(o.as["agent"].Await(ctx, "order-2")))
}

func (o office) runOutOfTime(ctx context.Context) {
	show("expiry", must(o.as["agent"].Await(ctx, "order-3")))
	op := must(o.as["agent"].Get(ctx, "order-4"))
	for ; op.Status == events.StatusPending; op = must(o.as["agent"].Get(ctx, "order-4")) {
		time.Sleep(50 * time.Millisecond)
	}
	show("escalation", op)
	must(o.as["manager"].Approve(ctx, "order-4", 1, ""))
	show("approve", must(o.as["agent"].Await(ctx, "order-4")))
}
