//go:build unix && !race

package chaos_test

import (
	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/test/chaos/check"
)

// rested reports whether all has been done for the job that can be done without a person.
func (j *job) rested(op api.Operation) bool {
	answer, acted := op.Verdict.Answer, j.c.target.acted(string(op.EffectID))
	// Only a caller that comes back sends a caller-run effect again.
	resends := j.kind.dedupes && j.kind.use != "caller"
	switch {
	case op.Attested != "":
		return true
	case j.mood == refusing && answer == events.Absent:
		return op.Settled // A refusal says nothing of an earlier, unknown attempt, so resends go on until none is left.
	case op.Status != events.StatusCompleted && op.Status != events.StatusResuming:
		return op.Next == api.NextStop
	case j.kind.truthful() && acted:
		return op.Verified
	case op.Status == events.StatusResuming && op.UnknownSince.IsZero():
		return false
	case j.kind.verifier == "unknown":
		return answer == events.Unknown
	}
	return answer == events.Absent && (op.Status == events.StatusCompleted || !resends)
}

func (c *cluster) eachJob(visit func(*job)) {
	var group errgroup.Group
	group.SetLimit(32)
	for _, j := range c.jobs {
		group.Go(func() error {
			visit(j)
			return nil
		})
	}
	_ = group.Wait()
}

// judge waits for the jobs to come to rest, reads how they ended and hands all to the checker.
func (c *cluster) judge() check.Verdict {
	c.eachJob(func(j *job) { j.await("comes to rest", j.rested) })
	c.eachJob((*job).readEnding)
	listed := c.doubts()
	c.run.Operations = nil
	for _, j := range c.jobs {
		j.Listed = listed[j.ID]
		c.run.Operations = append(c.run.Operations, &j.Operation)
	}
	c.run.Requests = c.target.record()
	verdict := check.Judge(c.run)
	shown := map[check.Rule]int{}
	for _, v := range verdict.Violations {
		if shown[v.Rule]++; shown[v.Rule] <= 5 {
			c.t.Error(v)
		}
	}
	return verdict
}

func (j *job) readEnding() {
	j.Final, j.History = viewOf(j.get()), nil
	timeline, _ := ask(j.c, "ops", api.History, api.HistoryRequest{Ref: j.ref})
	for _, entry := range timeline.Events {
		var act events.Act
		if err := json.Unmarshal(entry.Event, &act); err != nil {
			j.c.t.Error(err)
		}
		j.History = append(j.History, check.Event{Type: string(entry.Type), By: act.By, Version: act.Version})
	}
}

// doubts reads the list of unknown outcomes.
func (c *cluster) doubts() map[string]bool {
	listed := map[string]bool{}
	for request := (api.ListRequest{Unknown: true, Limit: api.MaxLimit}); ; {
		page, _ := demand(c, "ops", api.List, request)
		for _, op := range page.Operations {
			listed[op.ID] = true
		}
		if request.Cursor = page.Cursor; page.Cursor == "" {
			return listed
		}
	}
}
