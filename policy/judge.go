package policy

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/internal/screen"
)

// The ways in which a policy refuses; match them with errors.Is. The message can
// quote the action, so it goes back to the caller and is never stored or logged.
var (
	ErrDenied = errors.New("the policy denies the action")
	ErrSchema = errors.New("the action does not have the form of its kind")
	ErrTier   = errors.New("the tier cannot be used")
)

type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

// maxSummary keeps a summary that quotes a large value readable.
const maxSummary = 1024

// Judgement is what the policy says about an action that it does not deny.
type Judgement struct {
	Terms events.Terms
	// ID is empty unless the policy derives it.
	ID      string
	Summary string
	// RetainUntil is zero when the policy pins no retention.
	RetainUntil time.Time
	// Budget is set when the action is allowed only if this can be spent.
	// If it cannot, judge again with overBudget.
	Budget *Budget
}

// Judge applies the kind's schema and rules to an action. A tier named by
// atLeastTier puts the action under review that is at least so strict.
func (p *Policy) Judge(kind string, action jsontext.Value, requester, atLeastTier string, overBudget bool, now time.Time) (Judgement, error) {
	k, vars, err := p.read(kind, action)
	if err != nil {
		return Judgement{}, err
	}
	vars[varRequester] = expr.String(requester)
	r, err := k.match(vars)
	if err != nil {
		return Judgement{}, err
	}
	name, reviewIn := r.Name, ""
	switch {
	case r.Then == Review:
		reviewIn = r.Tier
	case r.Budget != nil && overBudget:
		name, reviewIn = r.Name+":over-budget", r.overflowTier()
	}
	if reviewIn, err = p.Stricter(reviewIn, atLeastTier); err != nil {
		return Judgement{}, err
	}

	var j Judgement
	if reviewIn != "" {
		j = p.terms(k, name, reviewIn, true, now)
	} else {
		j = p.terms(k, name, r.Tier, false, now)
		if j.Budget, err = r.budget(kind, vars); err != nil {
			return Judgement{}, err
		}
	}
	j.ID, err = k.deriveID(vars)
	// A summary only helps the reader, who sees the whole action beside it, so a missing member refuses nothing.
	summary, failed := k.summary.Render(vars, nil)
	if failed != nil {
		summary = "(the policy's summary does not fit this action; read the action itself)"
	}
	j.Summary = shorten(summary, maxSummary)
	return j, err
}

// DeriveID gives the id that Judge would, without consulting the rules. It is
// empty if the kind leaves ids to the requester.
func (p *Policy) DeriveID(kind string, action jsontext.Value) (string, error) {
	if k, ok := p.kinds[kind]; ok && k.id == nil {
		return "", nil
	}
	k, vars, misfit := p.read(kind, action)
	if k == nil {
		return "", misfit
	}
	// An action that a tighter schema now refuses must still find the operation that it once made.
	id, err := k.deriveID(vars)
	if err != nil {
		return "", cmp.Or(misfit, err)
	}
	return id, nil
}

func (p *Policy) read(name string, action jsontext.Value) (*kind, expr.Vars, error) {
	k, ok := p.kinds[name]
	if !ok {
		return nil, nil, refuse(ErrDenied, "the policy lists no action kind %s", screen.Quote(name))
	}
	value, err := expr.FromJSON(action)
	if err != nil {
		return nil, nil, refuse(ErrSchema, "the action: %v", screen.Malformed(err))
	}
	return k, expr.Vars{varAction: value}, k.checkSchema(action)
}

func (k *kind) match(vars expr.Vars) (rule, error) {
	for _, r := range k.rules {
		if r.when != nil {
			matches, err := r.when.Bool(vars)
			if err != nil {
				return r, r.failed(err)
			}
			if !matches {
				continue
			}
		}
		if r.Then == Deny {
			return r, refuse(ErrDenied, "rule %s denies this action", r.Name)
		}
		return r, nil
	}
	return rule{}, refuse(ErrDenied, "no rule of %s matches this action", k.name)
}

func (r rule) failed(err error) error {
	return refuse(ErrDenied, "rule %s cannot be evaluated on this action: %s", r.Name, shorten(err.Error(), maxFaultBytes))
}

func (k *kind) deriveID(vars expr.Vars) (string, error) {
	if k.id == nil {
		return "", nil
	}
	id, err := k.id.template.Render(vars, k.id.escape)
	if err == nil {
		err = screen.Text(id, screen.MaxID)
	}
	if err != nil {
		return "", refuse(ErrSchema, "the id of a %s cannot be derived from this action: %s", k.name, shorten(err.Error(), maxFaultBytes))
	}
	return id, nil
}

func (p *Policy) terms(k *kind, rule, tierName string, reviewed bool, now time.Time) Judgement {
	tier := p.tiers[tierName]
	pin, _ := p.Pin(k.name, tierName)
	j := Judgement{Terms: events.Terms{
		Policy: pin, Rule: rule, Tier: tierName, Resolvers: tier.Resolvers, RunBy: k.RunBy, ExpiresAt: now.Add(tier.Expires.Std()),
	}}
	if reviewed {
		j.Terms.Quorum = tier.Quorum
	}
	if reviewed && tier.EscalateAfter != 0 {
		j.Terms.EscalateAt = now.Add(tier.EscalateAfter.Std())
	}
	if retention := p.Lifecycle.retention(tier); retention != 0 {
		j.RetainUntil = now.Add(retention.Std())
	}
	return j
}
