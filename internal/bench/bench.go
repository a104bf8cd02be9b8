// Package bench times the main job: propose an action, approve it once, POST it,
// verify it with a GET and hand the caller its receipt. Callers use the public
// NATS interface over TCP, and the target counts the effects.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/payments"
	"countersign.example/countersign/internal/sandbox"
)

// Load says how much to run.
type Load struct {
	Callers, Operations, ActionBytes int
}

// Throwaway runs the job on a fresh store under parent, which it removes.
func Throwaway(ctx context.Context, parent string, tenants int, load Load) (result Result, err error) {
	bank, err := payments.Start(nil)
	if err != nil {
		return result, err
	}
	defer bank.Close()
	box, err := sandbox.Start(ctx, parent, Config(tenants, bank.URL), host.Options{})
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	job, err := Connect(box.NATS, box.Options.Dir, tenants, bank)
	if err != nil {
		return result, err
	}
	defer job.Close()
	return job.Run(ctx, load)
}

// Job holds one connection for each tenant's agent and one for its reviewer, which its callers share.
type Job struct {
	Agents, Reviewers []*client.Client
	bank              *payments.Server
}

// Connect joins a server that runs Config, with credentials from its data folder.
func Connect(url, dir string, tenants int, bank *payments.Server, options ...nats.Option) (*Job, error) {
	j := &Job{bank: bank}
	for n := range tenants {
		for name, clients := range map[string]*[]*client.Client{"agent": &j.Agents, "reviewer": &j.Reviewers} {
			c, err := datadir.Connect(url, dir, Scope(n), name, options...)
			if err != nil {
				j.Close()
				return nil, err
			}
			*clients = append(*clients, c)
		}
	}
	return j, nil
}

// Close ends the connections.
func (j *Job) Close() {
	for _, c := range append(j.Agents, j.Reviewers...) {
		c.Close()
	}
}

// Run fails unless every operation is verified and the target counts one effect for each.
func (j *Job) Run(ctx context.Context, load Load) (Result, error) {
	prefix, before := "refund/"+rand.Text()[:8]+"-", j.bank.Count()
	result, err := Measure(ctx, load.Callers, load.Operations, func(ctx context.Context, caller, n int) error {
		return j.Operation(ctx, caller%len(j.Agents), prefix+strconv.Itoa(n), Action(n, load.ActionBytes))
	}, j.projected)
	if result.Effects = j.bank.Count() - before; err == nil && result.Effects != load.Operations {
		err = fmt.Errorf("the target counted %d effects for %d operations", result.Effects, load.Operations)
	}
	return result, err
}

// Operation takes one refund from proposal to verified receipt.
func (j *Job) Operation(ctx context.Context, tenant int, id string, action []byte) error {
	op, err := j.Agents[tenant].Propose(ctx, api.ProposeRequest{Kind: "refund", ID: id, Action: action})
	if err == nil {
		_, err = j.Reviewers[tenant].Approve(ctx, id, op.Version, "")
	}
	if err == nil {
		op, err = j.Agents[tenant].Await(ctx, id)
	}
	if err == nil && !op.Verified {
		err = fmt.Errorf("%s ended %s and unverified", id, op.Status)
	}
	return err
}

// projected returns when the projector has stored every operation: a list of finished ones waits for that.
func (j *Job) projected(ctx context.Context) error {
	_, err := Measure(ctx, len(j.Agents), len(j.Agents), func(ctx context.Context, _, n int) error {
		for {
			page, err := client.Call(ctx, j.Agents[n], api.List, api.ListRequest{Status: events.StatusCompleted, Limit: 1})
			if err != nil || !page.Lagging {
				return err
			}
		}
	}, nil)
	return err
}
