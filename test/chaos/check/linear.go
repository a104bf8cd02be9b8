package check

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// review is one operation as a single register would hold it. Dispatch is left
// out, because no caller commands it: it shows as a rising revision.
type review struct {
	revision, version          int
	approvers, claimant, ended string
}

func (r review) voters() []string { return strings.Fields(r.approvers) }

// apply gives the state after a command and the answers that it may get. The state
// is for the first of them; any other changes nothing.
func (r review) apply(c Command, quorum int) (review, []string) {
	accepted, approved := []string{""}, len(r.voters()) >= quorum
	switch {
	case c.Verb == "propose":
		r.version = max(r.version, 1)
		return r, accepted
	case r.version == 0:
		return r, []string{"not_found"}
	case c.Verb == "get" || r.repeats(c):
		return r, accepted
	case c.Version != r.version:
		return r, []string{"stale_version"}
	case r.ended != "":
		return r, []string{"ended"}
	case approved && (c.Verb == "cancel" || c.Verb == "edit"):
		accepted = append(accepted, "already_dispatched")
	case approved:
		return r, []string{"not_in_review", "already_dispatched"}
	case c.Verb == "claim" && r.claimant != "":
		return r, []string{"already_claimed"}
	}
	switch c.Verb {
	case "claim":
		r.claimant = c.By
	case "approve":
		r.approvers += " " + c.By
	case "reject":
		r.ended = "rejected"
	case "cancel":
		r.ended = "canceled"
	case "edit":
		r = review{revision: r.revision, version: r.version + 1}
	}
	return r, accepted
}

// repeats holds for a command whose work is done. In a run, one principal a version edits, rejects or cancels.
func (r review) repeats(c Command) bool {
	if c.Verb == "edit" {
		return c.Version < r.version
	}
	return c.Version == r.version && map[string]bool{
		"claim": r.claimant == c.By, "approve": slices.Contains(r.voters(), c.By),
		"reject": r.ended == "rejected", "cancel": r.ended == "canceled",
	}[c.Verb]
}

func (r review) step(c Command, quorum int) (bool, review) {
	next, answers := r.apply(c, quorum)
	switch {
	case c.Code == Unanswered:
		return true, next // It never returns, so it can also be placed after all else.
	case !slices.Contains(answers, c.Code):
		return false, r
	case c.Code != "":
		return true, r
	}
	ended := ""
	if c.Saw.Status == "rejected" || c.Saw.Status == "canceled" {
		ended = c.Saw.Status
	}
	next.revision = c.Saw.Revision
	return next.revision >= r.revision && c.Saw.Version == next.version && ended == next.ended &&
		c.Saw.Claimant == next.claimant && slices.Equal(c.Saw.Approvers, next.voters()), next
}

var modelled = []string{"propose", "get", "claim", "approve", "reject", "cancel", "edit"}

func (v *Verdict) judgeOrder(op *Operation, cuts []Span) {
	switch {
	case slices.ContainsFunc(op.Commands, func(c Command) bool { return !slices.Contains(modelled, c.Verb) }):
	case op.linearizable(nil):
	case op.linearizable(cuts):
		v.StaleReads++
	default:
		v.add(NotLinear, op, "%+v", op.Commands)
	}
}

// linearizable lets an answer that stored nothing be as old as the cut during which it was given.
func (op *Operation) linearizable(cuts []Span) bool {
	var history []porcupine.Operation
	for _, c := range op.Commands {
		from, to := c.Call, c.Return
		if c.Code == Unanswered {
			to = math.MaxInt64
		}
		for _, cut := range cuts {
			if readOnly := c.Verb == "get" || c.Repeat || !c.mayCount(); readOnly && c.Call < cut.To {
				from = min(from, cut.From)
			}
		}
		history = append(history, porcupine.Operation{Input: c, Call: int64(from), Return: int64(to)})
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return review{} },
		Step: func(state, input, _ any) (bool, any) { return state.(review).step(input.(Command), op.Quorum) },
	}, history, time.Minute) == porcupine.Ok
}
