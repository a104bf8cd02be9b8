package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// Policy is a checked Document. It is immutable and safe for concurrent use.
type Policy struct {
	Document
	// Digest covers the whole document.
	Digest events.Digest

	tiers map[string]Tier
	kinds map[string]*kind
}

// Compile checks a document. Its errors are *invalid.Error, placed within the document.
func Compile(doc Document) (*Policy, error) {
	p := &Policy{Document: doc, tiers: map[string]Tier{DefaultTier: Tier{Quorum: 1}.withDefaults()}, kinds: map[string]*kind{}}
	if err := doc.Lifecycle.validate(); err != nil {
		return nil, invalid.At(err, "lifecycle")
	}
	if _, defined := doc.Tiers[DefaultTier]; !defined {
		p.fitDefaultTier()
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Tiers)) {
		p.tiers[name] = doc.Tiers[name].withDefaults()
		if err := cmp.Or(checkName(name), p.tiers[name].validate(doc.Lifecycle)); err != nil {
			return nil, invalid.At(err, "tiers", name)
		}
	}
	for _, name := range p.Kinds() {
		k, err := p.compileKind(name)
		if err != nil {
			return nil, invalid.At(err, "actions", name)
		}
		p.kinds[name] = k
	}
	var err error
	p.Digest, err = events.DigestOf(doc)
	return p, err
}

// fitDefaultTier keeps the built-in tier from outliving a short retention.
func (p *Policy) fitDefaultTier() {
	t := p.tiers[DefaultTier]
	t.Expires = min(t.Expires, cmp.Or(p.Lifecycle.retention(t), t.Expires))
	p.tiers[DefaultTier] = t
}

// Kinds lists the action kinds in order.
func (p *Policy) Kinds() []string { return slices.Sorted(maps.Keys(p.Actions)) }

// Action returns a kind's entry with its defaults filled in.
func (p *Policy) Action(kind string) (Action, bool) {
	if k, ok := p.kinds[kind]; ok {
		return k.Action, true
	}
	return Action{}, false
}

// NeedsVerifier names a tier that demands a verifier for the kind, or nothing.
func (p *Policy) NeedsVerifier(kind string) string {
	if k, ok := p.kinds[kind]; ok {
		for _, name := range k.tiers {
			if p.tiers[name].RequireVerifier {
				return name
			}
		}
	}
	return ""
}

// Pin fixes what governs an operation of this kind in this tier. Compare pins by
// their digests: the version only counts the kind's changes for people.
func (p *Policy) Pin(kind, tier string) (events.Pin, bool) {
	k, ok := p.kinds[kind]
	if !ok {
		return events.Pin{}, false
	}
	digest, ok := k.pins[tier]
	return events.Pin{ID: kind, Version: strconv.Itoa(k.version), Digest: digest}, ok
}

// pins digests the kind once for each tier, because a requester can ask for a
// tier that the kind's rules never name, and that tier then governs too.
func (p *Policy) pins(k *kind) (map[string]events.Digest, error) {
	governing := Document{Actions: map[string]Action{}, Separation: p.Separation}
	action := k.Action
	action.Description, action.MCPCallerIDs = "", false
	governing.Actions[k.name] = action

	pins := map[string]events.Digest{}
	for name, tier := range p.tiers {
		governing.Tiers = map[string]Tier{name: tier}
		for _, used := range k.tiers {
			governing.Tiers[used] = p.tiers[used]
		}
		var err error
		if pins[name], err = events.DigestOf(governing); err != nil {
			return nil, err
		}
	}
	return pins, nil
}

// follow numbers p's kinds after those of the policy that it replaces.
func (p *Policy) follow(previous *Policy) {
	for name, k := range p.kinds {
		old, ok := previous.kinds[name]
		if !ok {
			continue
		}
		k.version = old.version
		if tier := k.tiers[0]; k.pins[tier] != old.pins[tier] {
			k.version++
		}
	}
}

func checkName(name string) error {
	if err := events.CheckName(name); err != nil {
		return fmt.Errorf("%q is not a name: %w", name, err)
	}
	return nil
}

func checkNames(names []string) error {
	for i, name := range names {
		if err := checkName(name); err != nil {
			return invalid.At(err, strconv.Itoa(i))
		}
	}
	return nil
}
