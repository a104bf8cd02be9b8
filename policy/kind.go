package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/internal/invalid"
)

const defaultViewTTL = events.Duration(5 * time.Minute)

// The variables of rules, budgets and templates.
const (
	varAction    = "action"
	varRequester = "requester"
)

// kind is a compiled Action.
type kind struct {
	Action
	name    string
	version int
	schema  *jsonschema.Schema
	id      *idTemplate
	summary *expr.Template
	undo    *expr.Expr
	rules   []rule
	// tiers are those that the rules can lead to; there is at least one.
	tiers []string
	pins  map[string]events.Digest
}

type rule struct {
	Rule
	when, of, per *expr.Expr
}

func (p *Policy) compileKind(name string) (*kind, error) {
	k := &kind{Action: p.Actions[name], name: name, version: 1}
	k.RunBy = cmp.Or(k.RunBy, events.RunByWorker)
	k.Sensitive.TTL = cmp.Or(k.Sensitive.TTL, defaultViewTTL)
	if k.RunBy != events.RunByWorker && k.RunBy != events.RunByCaller {
		return nil, invalid.At(fmt.Errorf("run_by is worker or caller, not %q", k.RunBy), "run_by")
	}
	err := cmp.Or(
		checkName(name),
		invalid.At(checkNames(k.Sensitive.Roles), "sensitive", "roles"),
		k.compileForms(),
		invalid.At(p.compileRules(k), "rules"),
		invalid.At(p.compileCompensation(k), "compensation"),
	)
	if err != nil {
		return nil, err
	}
	k.pins, err = p.pins(k)
	return k, err
}

func (k *kind) compileForms() (err error) {
	if k.schema, err = compileSchema(k.Schema); err != nil {
		return invalid.At(err, "schema")
	}
	if k.id, err = parseID(k.ID); err != nil {
		return invalid.At(err, "id")
	}
	k.summary, err = expr.ParseTemplate(k.Summary, varAction, varRequester)
	return invalid.At(err, "summary")
}

func (p *Policy) compileRules(k *kind) error {
	if len(k.Rules) == 0 {
		return errors.New("an action needs at least one rule, such as {then: review}")
	}
	for i, source := range k.Rules {
		r, err := p.compileRule(source)
		r.Name = cmp.Or(r.Name, k.name+"#"+strconv.Itoa(i+1))
		switch {
		case err != nil:
		case i > 0 && k.Rules[i-1].When == "":
			err = errors.New("this rule is never reached, because the one before it has no when")
		case slices.ContainsFunc(k.rules, func(other rule) bool { return other.Name == r.Name }):
			err = invalid.At(fmt.Errorf("another rule is named %q", r.Name), "name")
		}
		if err != nil {
			return invalid.At(err, strconv.Itoa(i))
		}
		k.rules = append(k.rules, r)
		if r.Then != Deny {
			k.tiers = append(k.tiers, r.Tier)
		}
		if r.Budget != nil {
			k.tiers = append(k.tiers, r.overflowTier())
		}
	}
	if len(k.tiers) == 0 {
		k.tiers = []string{DefaultTier}
	}
	return nil
}

func (p *Policy) compileRule(source Rule) (r rule, err error) {
	r.Rule = source
	r.Tier = cmp.Or(r.Tier, DefaultTier)
	switch {
	case r.Then != Allow && r.Then != Review && r.Then != Deny:
		return r, invalid.At(fmt.Errorf("then is allow, review or deny, not %q", r.Then), "then")
	case r.Then == Deny && source.Tier != "":
		return r, invalid.At(errors.New("a deny rule has no tier"), "tier")
	case r.Then != Allow && r.Budget != nil:
		return r, invalid.At(errors.New("only an allow rule has a budget"), "budget")
	case r.Name != "" && checkName(r.Name) != nil:
		return r, invalid.At(checkName(r.Name), "name")
	}
	if r.when, err = compileOptional(r.When); err != nil {
		return r, invalid.At(err, "when")
	}
	if err := p.checkTier(r.Tier); err != nil || r.Budget == nil {
		return r, err
	}
	return r, invalid.At(cmp.Or(r.compileBudget(), p.checkTier(r.overflowTier())), "budget")
}

func (p *Policy) checkTier(name string) error {
	if _, ok := p.tiers[name]; !ok {
		return invalid.At(invalid.Undefined("tier", name, p.Tiers), "tier")
	}
	return nil
}

func compileOptional(source string) (*expr.Expr, error) {
	if source == "" {
		return nil, nil
	}
	return expr.Compile(source, varAction, varRequester)
}

// Condition is the expression of a kind's rule. It is empty for a rule that matches every action.
func (p *Policy) Condition(kind, name string) string {
	if k, ok := p.kinds[kind]; ok {
		for _, r := range k.rules {
			if r.Name == name {
				return r.When
			}
		}
	}
	return ""
}
