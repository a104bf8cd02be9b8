package check

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"
)

// EffectID is the documented key of one version, for an id that needs no escapes.
func EffectID(scope, id string, version int) string {
	text := fmt.Appendf(nil, `{"continuationId":%q,"proposalVersion":%d,"reviewId":%q}`, scope, version, id)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// actions are those that callers may have stored, by version.
func (op *Operation) actions() map[int]string {
	actions := map[int]string{}
	for _, c := range op.Commands {
		if c.Action != "" && c.mayCount() {
			actions[c.Version+1] = c.Action
		}
	}
	return actions
}

// judgeRequests checks the calls for one version, and counts their effects.
func (v *Verdict) judgeRequests(run Run, op *Operation, version int, action string, requests []Request) (effects int) {
	for i, r := range requests {
		if r.Acted {
			effects++
		}
		if i > 0 && (!op.Dedupes || r.Absents < i) {
			v.add(BlindResend, op, "call %d came after %d answers of absent; deduplicating target: %t", i+1, r.Absents, op.Dedupes)
		}
		if r.Body != action {
			v.add(Unauthorized, op, "the target got %s, but version %d is %s", r.Body, version, action)
		}
		if fault := op.lacksAuthority(run, version, r.At); fault != "" {
			v.add(Unauthorized, op, "%s", fault)
		}
	}
	if intents := op.count(func(e Event) bool { return e.Type == "intent" && e.Version == version }); intents < len(requests) {
		v.add(Unauthorized, op, "%d calls on %d intents", len(requests), intents)
	}
	return effects
}

// lacksAuthority says why a call at this time cannot have been allowed. It gives
// every command the benefit of the doubt: each counts from when it was first sent.
func (op *Operation) lacksAuthority(run Run, version int, at time.Duration) string {
	var voters []string
	var earliest time.Duration
	for _, c := range slices.SortedFunc(slices.Values(op.Commands), func(a, b Command) int { return cmp.Compare(a.Call, b.Call) }) {
		switch {
		case c.Version == version && c.Code == "" && slices.Contains([]string{"reject", "cancel", "edit"}, c.Verb):
			return fmt.Sprintf("version %d ran although its %s was acknowledged", version, c.Verb)
		case !c.mayCount() || c.Call > at:
		case c.Verb == "propose" && earliest == 0:
			earliest = c.Call
		case c.Verb == "approve" && c.Version == version && !slices.Contains(voters, c.By):
			if voters = append(voters, c.By); len(voters) <= op.Quorum {
				earliest = c.Call
			}
		}
	}
	for _, pause := range run.Paused[op.Kind] {
		if pause.From < earliest && earliest < pause.To {
			earliest = pause.To
		}
	}
	standing := slices.DeleteFunc(slices.Clone(voters), func(name string) bool {
		when, revoked := run.Revoked[name]
		return revoked && when < earliest
	})
	switch {
	case len(standing) < op.Quorum:
		return fmt.Sprintf("it ran on the votes of %v, of whom %v were unrevoked, and needs %d", voters, standing, op.Quorum)
	case at < earliest:
		return "it ran during a pause"
	}
	return ""
}
