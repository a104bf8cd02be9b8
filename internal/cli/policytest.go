package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/policy"
)

// PolicyCmd works with a policy offline.
type PolicyCmd struct {
	Test policyTestCmd `cmd:"" help:"Show which rule and tier each action in a file would get."`
}

type policyTestCmd struct {
	File   string `arg:"" help:"JSON Lines, or a JSON array, of {\"kind\", \"action\"}; - is standard input."`
	Kind   string `help:"The file holds bare actions, all of this kind."`
	Config string `default:"countersign.yaml" env:"COUNTERSIGN_CONFIG" help:"The config file." placeholder:"FILE"`
}

// trial is one entry of the file.
type trial struct {
	Kind      string          `json:"kind"`
	Action    jsontext.Value  `json:"action"`
	Requester string          `json:"requester"`
	Tier      string          `json:"tier"`
	Expect    policy.Decision `json:"expect"`

	line int
}

type trialResult struct {
	Line     int             `json:"line"`
	Kind     string          `json:"kind"`
	Decision policy.Decision `json:"decision"`
	Rule     string          `json:"rule,omitzero"`
	Tier     string          `json:"tier,omitzero"`
	Quorum   int             `json:"quorum"`
	ID       string          `json:"id,omitzero"`
	Summary  string          `json:"summary,omitzero"`
	Cause    string          `json:"cause,omitzero"`
}

func (c *policyTestCmd) Run(g *Globals) error {
	rules, err := c.policy(g)
	if err != nil {
		return err
	}
	var trials []trial
	err = g.open(c.File, func(r io.Reader) error {
		data, err := io.ReadAll(r)
		if err == nil {
			trials, err = c.parse(data)
		}
		return err
	})
	if err != nil {
		return err
	}
	run := rehearsal{policy: rules, now: time.Now(), spent: map[string]events.BudgetSpent{}, paid: map[string]bool{}}
	var results []trialResult
	var unexpected error
	for _, t := range trials {
		result := run.try(t)
		results = append(results, result)
		if t.Expect != "" && t.Expect != result.Decision {
			unexpected = errors.Join(unexpected, fmt.Errorf("%s:%d: expected %s, got %s", c.File, t.line, t.Expect, result.Decision))
		}
	}
	if err := show(g, results, printTrials); err != nil || unexpected == nil {
		return err
	}
	return shown{unexpected}
}

func (c *policyTestCmd) policy(g *Globals) (*policy.Policy, error) {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return nil, err
	}
	var chosen []events.Scope
	for _, scope := range cfg.Scopes() {
		if scope == (events.Scope{Tenant: cmp.Or(g.Tenant, scope.Tenant), Project: cmp.Or(g.Project, scope.Project)}) {
			chosen = append(chosen, scope)
		}
	}
	if len(chosen) != 1 {
		return nil, fmt.Errorf("%s has the projects %v; choose one with --tenant and --project", c.Config, cfg.Scopes())
	}
	project, _ := cfg.Project(chosen[0])
	return policy.Compile(project.Policy)
}

func (c *policyTestCmd) parse(data []byte) ([]trial, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	var trials []trial
	for line, counted := 1, 0; ; {
		var value jsontext.Value
		var err error
		if kind := dec.PeekKind(); kind == ']' || kind == '[' && dec.StackDepth() == 0 {
			_, err = dec.ReadToken()
		} else {
			value, err = dec.ReadValue()
		}
		switch {
		case errors.Is(err, io.EOF) && len(trials) == 0:
			return nil, fmt.Errorf("%s:1: the file holds no actions", c.File)
		case errors.Is(err, io.EOF):
			return trials, nil
		case err != nil:
			return nil, fmt.Errorf("%s:%d: %w", c.File, screen.Line(data, err), screen.Malformed(err))
		case value == nil:
			continue
		}
		start := int(dec.InputOffset()) - len(value)
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start
		t, err := c.parseTrial(value.Clone())
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", c.File, line, err)
		}
		t.line = line
		trials = append(trials, t)
	}
}

func (c *policyTestCmd) parseTrial(value jsontext.Value) (t trial, err error) {
	if c.Kind != "" {
		return trial{Kind: c.Kind, Action: value}, nil
	}
	const form = `an entry has "kind" and "action", and may have "requester", "tier" and "expect"; for bare actions, give --kind`
	err = json.Unmarshal(value, &t, json.RejectUnknownMembers(true))
	if fault, ok := errors.AsType[*json.SemanticError](err); ok && fault.JSONPointer != "" {
		return t, fmt.Errorf("member %s does not fit: %s", screen.Quote(fault.JSONPointer.LastToken()), form)
	}
	switch {
	case err != nil || t.Kind == "" || len(t.Action) == 0:
		return t, errors.New(form)
	case t.Expect != "" && t.Expect != policy.Allow && t.Expect != policy.Review && t.Expect != policy.Deny:
		return t, errors.New(`"expect" is allow, review or deny`)
	}
	return t, nil
}

// rehearsal judges actions as if they were proposed one after another, so that budgets fill.
type rehearsal struct {
	policy *policy.Policy
	now    time.Time
	spent  map[string]events.BudgetSpent
	// paid holds the derived ids that have spent: a repeat is the same operation.
	paid map[string]bool
}

func (r rehearsal) try(t trial) trialResult {
	j, err := r.judge(t)
	if err != nil {
		return trialResult{Line: t.line, Kind: t.Kind, Decision: policy.Deny, Cause: err.Error()}
	}
	decision := policy.Review
	if j.Terms.Quorum == 0 {
		decision = policy.Allow
	}
	return trialResult{
		Line: t.line, Kind: t.Kind, Decision: decision, Rule: j.Terms.Rule, Tier: j.Terms.Tier, Quorum: j.Terms.Quorum, ID: j.ID, Summary: j.Summary,
	}
}

func (r rehearsal) judge(t trial) (policy.Judgement, error) {
	action, err := screen.JSON(t.Action, screen.MaxAction)
	if err != nil {
		return policy.Judgement{}, err
	}
	requester := cmp.Or(t.Requester, "agent")
	j, err := r.policy.Judge(t.Kind, action, requester, t.Tier, false, r.now)
	if err != nil || j.Budget == nil || r.paid[j.ID] {
		return j, err
	}
	var fits bool
	if r.spent[j.Budget.Key], fits = j.Budget.Spend(r.spent[j.Budget.Key], r.now); !fits {
		return r.policy.Judge(t.Kind, action, requester, t.Tier, true, r.now)
	}
	r.paid[j.ID] = j.ID != ""
	return j, nil
}

func printTrials(w io.Writer, results []trialResult) {
	rows := [][]string{{"LINE", "KIND", "DECISION", "RULE", "TIER", "VOTES", "ID OR CAUSE"}}
	for _, r := range results {
		rows = append(rows, []string{
			strconv.Itoa(r.Line), r.Kind, string(r.Decision), cmp.Or(r.Rule, "-"), cmp.Or(r.Tier, "-"), strconv.Itoa(r.Quorum), cmp.Or(r.ID, r.Cause, "-"),
		})
	}
	table(w, rows)
}
