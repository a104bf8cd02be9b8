package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/verifiers"
)

const (
	// patience bounds a wait for something that should happen at once.
	patience = 10 * time.Second
	// answerWait is the timeout of a call whose answer is lost. Some connectors can notice no sooner.
	answerWait = 2 * time.Second
)

var errNotApplicable = errors.New("the rig does not claim this")

var checks = []struct {
	name string
	run  func(trial) error
}{
	{"a call takes effect once", trial.succeeds},
	{"concurrent calls stay apart", trial.concurrent},
	{"an ended context sends nothing", trial.canceled},
	{"an unreachable target is not sent to", trial.unreachable},
	{"a refusal is definite", trial.refused},
	{"a lost answer is unknown and not resent", trial.lostAnswer},
	{"a silent target is unknown", trial.stalled},
	{"a repeat is deduplicated", trial.repeated},
	{"another effect is absent", trial.absent},
	{"another action is not present", trial.mismatch},
	{"an unreachable target is not absent", trial.blind},
}

type trial struct {
	Rig
	ctx context.Context
}

// Effect makes an effect that no target has seen.
func Effect(action []byte) connectors.Effect {
	scope, id := events.Scope{Tenant: "acme", Project: "billing"}, "check/"+rand.Text()
	return connectors.Effect{
		Scope: scope, ID: id, Kind: "check", EffectID: events.EffectID(scope.String(), id, 1),
		Action: action, Attempt: 1, FirstAttemptAt: time.Now(),
	}
}

// call makes one call and checks its outcome and the count at the target.
func (t trial) call(effect connectors.Effect, want events.OutcomeKind, effects int) error {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	done := make(chan events.Result, 1)
	go func() { done <- t.Connector.Call(ctx, effect) }()
	var result events.Result
	select {
	case result = <-done:
	case <-time.After(patience + answerWait):
		return errors.New("the connector did not return when its context ended")
	}
	switch stored := screen.Result(result); {
	case stored.Outcome != want:
		return fmt.Errorf("the outcome is %s (class %q), want %s", stored.Outcome, result.Class, want)
	case stored.Dropped && !result.Dropped:
		return errors.New("the result holds content that cannot be stored, such as error text in a code")
	}
	t.await(effect, effects)
	return t.count(effect, effects)
}

func (t trial) await(effect connectors.Effect, effects int) {
	for end := time.Now().Add(patience); t.Count(effect.EffectID) < effects && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (t trial) count(effect connectors.Effect, want int) error {
	if got := t.Count(effect.EffectID); got != want {
		return fmt.Errorf("the target carried the effect out %d times, want %d", got, want)
	}
	return nil
}

// verify asks with no result, as after a crash, and checks that asking changes nothing.
func (t trial) verify(ctx context.Context, effect connectors.Effect, want events.Answer) error {
	if t.Verifier == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	before := t.Count(effect.EffectID)
	verdict := screen.Verdict(t.Verifier.Verify(ctx, verifiers.Query{Effect: effect}))
	switch {
	case verdict.Answer != want:
		return fmt.Errorf("the verdict is %s (reason %q), want %s", verdict.Answer, verdict.Reason, want)
	case verdict.Reason == "" || verdict.Verifier == "":
		return errors.New("the verdict needs a reason and the verifier's version, each a short code")
	case want != events.Unknown && verdict.Evidence == "":
		return errors.New("the verdict needs a digest of its evidence")
	}
	return t.count(effect, before)
}

func (t trial) succeeds() error {
	effect := Effect(t.Action)
	return cmp.Or(t.call(effect, events.Succeeded, 1), t.verify(t.ctx, effect, events.Present))
}

func (t trial) concurrent() error {
	errs := make([]error, 16)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { errs[i] = t.succeeds() })
	}
	calls.Wait()
	return cmp.Or(errs...)
}

func (t trial) canceled() error {
	warm := t.succeeds()
	ended, cancel := context.WithCancel(t.ctx)
	cancel()
	effect := Effect(t.Action)
	return cmp.Or(warm, trial{t.Rig, ended}.call(effect, events.FailedBeforeSend, 0), t.verify(ended, effect, events.Unknown))
}

func (t trial) unreachable() error {
	t.Inject(Down)
	return t.call(Effect(t.Action), events.FailedBeforeSend, 0)
}

// after makes one good call, so that a connector which keeps connections meets the fault on a reused one.
func (t trial) after(fault Fault) (connectors.Effect, error) {
	err := t.succeeds()
	t.Inject(fault)
	return Effect(t.Action), err
}

func (t trial) refused() error {
	effect, err := t.after(Refuse)
	return cmp.Or(err, t.call(effect, events.FailedAfterSend, 0), t.verify(t.ctx, effect, events.Absent))
}

func (t trial) lostAnswer() error {
	effect, err := t.after(LoseAnswer)
	ctx, cancel := context.WithTimeout(t.ctx, answerWait)
	defer cancel()
	return cmp.Or(err, trial{t.Rig, ctx}.call(effect, events.UnknownOutcome, 1), t.verify(t.ctx, effect, events.Present))
}

func (t trial) stalled() error {
	effect, err := t.after(Stall)
	ctx, cancel := context.WithCancel(t.ctx)
	go func() {
		defer cancel()
		t.await(effect, 1)
	}()
	err = cmp.Or(err, trial{t.Rig, ctx}.call(effect, events.UnknownOutcome, 1))
	<-ctx.Done()
	return cmp.Or(err, t.verify(t.ctx, effect, events.Present))
}

func (t trial) repeated() error {
	if !t.Deduplicates {
		return errNotApplicable
	}
	first := Effect(t.Action)
	second := first
	second.Attempt++
	return cmp.Or(t.call(first, events.Succeeded, 1), t.call(second, events.Succeeded, 1))
}

func (t trial) absent() error {
	if t.Verifier == nil {
		return errNotApplicable
	}
	return cmp.Or(t.succeeds(), t.verify(t.ctx, Effect(t.Action), events.Absent))
}

func (t trial) mismatch() error {
	if t.Verifier == nil {
		return errNotApplicable
	}
	effect := Effect(t.Action)
	err := t.call(effect, events.Succeeded, 1)
	effect.Action = t.OtherAction
	return cmp.Or(err, t.verify(t.ctx, effect, events.Unknown))
}

func (t trial) blind() error {
	if t.Verifier == nil {
		return errNotApplicable
	}
	effect, err := t.after(Down)
	return cmp.Or(err, t.verify(t.ctx, effect, events.Unknown))
}
