package policy

import (
	"errors"
	"maps"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
)

// Control is what one tenant's control chain says. It is immutable, and the zero
// value is the state before the first event.
type Control struct {
	// Seq is the stream sequence of the last event, and Head the link to it.
	Seq      uint64
	Head     events.Link
	Revision int
	// Shifts counts the events after which open operations need another look, which a sign-in is not.
	Shifts   int
	Keys     events.Keyring
	Projects map[string]*Project
	// Recovery is the tenant's latest, as it started.
	Recovery events.Recovery
}

// Project is one project's part of a Control. Policy is never nil.
type Project struct {
	Policy      *Policy
	Principals  map[string]Principal
	Pauses      map[events.Pause]bool
	SourceHolds map[string]bool
	Recovery    events.Recovery
}

// Paused reports whether an operator or an unconfirmed recovery holds back dispatch of such an operation.
func (p *Project) Paused(kind, requester string) bool {
	return p != nil && (p.Recovery.Active() && !p.Recovery.Confirmed || p.Pauses[events.Pause{}] || p.Pauses[events.Pause{Kind: kind}] ||
		p.Pauses[events.Pause{Requester: requester}] || p.Pauses[events.Pause{Kind: kind, Requester: requester}])
}

// Project returns the named project, or an empty one in which nobody may do anything.
func (c *Control) Project(name string) *Project {
	if p, ok := c.Projects[name]; ok {
		return p
	}
	return &Project{Policy: emptyPolicy}
}

var emptyPolicy, _ = Compile(Document{})

// Apply returns the state after the next verified record of the chain.
func (c *Control) Apply(r events.Record) (*Control, error) {
	if r.Revision != c.Revision+1 || r.Prev != c.Head {
		return nil, events.Corrupt("a control event does not follow its predecessor")
	}
	next := *c
	next.Seq, next.Head, next.Revision = r.Link.Seq, r.Link, r.Revision
	if !c.onlyAdmits(r.Event) {
		next.Shifts++
	}
	var err error
	switch e := r.Event.(type) {
	case events.KeyAdded:
		from := r.Link.Seq
		if len(c.Keys) == 0 {
			from = 0 // The root signs the event that adds it.
		}
		next.Keys, err = c.Keys.With(e.Key, e.Use, from)
	case events.KeyRevoked:
		next.Keys, err = c.Keys.Without(e.Key, r.Link.Seq)
	case events.Applied:
		err = next.edit(e.Project).apply(e)
	case events.PrincipalRevoked:
		p := next.edit(e.Project)
		principal := p.Principals[e.Name]
		principal.Name, principal.Revoked = e.Name, true
		p.Principals = with(p.Principals, e.Name, principal)
	case events.PauseSet:
		p := next.edit(e.Project)
		p.Pauses = toggled(p.Pauses, e.Pause, e.Paused)
	case events.SourceHoldSet:
		p := next.edit(e.Project)
		p.SourceHolds = toggled(p.SourceHolds, e.Ref, e.Held)
	case events.RecoveryStarted:
		next.startRecovery(e, r)
	case events.RecoveryConfirmed:
		next.edit(e.Project).Recovery.Confirmed = true
	case events.RecoveryEnded:
		err = next.edit(e.Project).endRecovery()
	default:
		err = errors.New("it is not a control event")
	}
	switch {
	case errors.Is(err, events.ErrNewerFormat):
		return nil, err
	case err != nil:
		return nil, events.Corrupt(err.Error())
	}
	return &next, nil
}

// edit gives c its own copy of a project, whose maps are still shared.
func (c *Control) edit(name string) *Project {
	p := *c.Project(name)
	if c.Projects[name] == nil && c.Recovering() {
		p.Recovery = c.Recovery // The loss may have taken the whole project.
	}
	c.Projects = with(c.Projects, name, &p)
	return &p
}

func (p *Project) apply(e events.Applied) error {
	if len(e.Policy) > 0 {
		var doc Document
		// To skip a member that a later release added could allow what it forbids.
		err := json.Unmarshal(e.Policy, &doc, json.RejectUnknownMembers(true))
		if errors.Is(err, json.ErrUnknownName) {
			return events.ErrNewerFormat
		}
		compiled, compileErr := Compile(doc)
		if err != nil || compileErr != nil {
			return errors.New("its policy is not valid")
		}
		compiled.follow(p.Policy)
		p.Policy = compiled
	}
	principals := make(map[string]Principal, len(p.Principals)+len(e.Principals))
	maps.Copy(principals, p.Principals)
	for _, principal := range e.Principals {
		if !principals[principal.Name].Revoked {
			principals[principal.Name] = Principal{Principal: principal}
		}
	}
	p.Principals = principals
	return nil
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	return next
}

func toggled[K comparable](set map[K]bool, key K, on bool) map[K]bool {
	next := with(set, key, true)
	if !on {
		delete(next, key)
	}
	return next
}
