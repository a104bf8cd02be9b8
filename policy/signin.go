package policy

import (
	"errors"
	"slices"
	"strings"
	"time"

	"countersign.example/countersign/events"
)

// ErrNameTaken refuses a sign-in whose every possible name belongs to someone else.
var ErrNameTaken = errors.New("the name belongs to another principal")

// Person is what an identity provider has just said of someone.
type Person struct {
	// Identity is the keyed digest of issuer and subject, which alone says who it is.
	Identity string
	// Label is text to build a readable name from at the first sign-in.
	Label string
	Roles []string
	// RolesFor is how long the roles last, and Session how long they must last at least.
	RolesFor, Session time.Duration
}

// SignsIn reports whether the principal is a person from an identity provider.
func (p Principal) SignsIn() bool { return p.SignIn.Identity != "" }

// Admit gives the principal that a person is after signing in, and whether that
// needs storing. Roles are extended only once half their time is used, so that
// most sign-ins store nothing. A stranger with no roles is the zero Principal.
func (p *Project) Admit(person Person, now time.Time) (who Principal, changed bool, err error) {
	for _, known := range p.Principals {
		if known.SignIn.Identity == person.Identity {
			who = known
		}
	}
	lasting := who.SignIn.Until.Sub(now) >= max(person.RolesFor/2, person.Session) && who.SignIn.Until.Sub(now) <= person.RolesFor
	if who.Revoked || sameSet(who.Roles, person.Roles) && (lasting || len(who.Roles) == 0) {
		return who, false, nil
	}
	if who.Name == "" {
		if who.Name, err = p.freeName(person); err != nil {
			return Principal{}, false, err
		}
	}
	who.Roles, who.SignIn = person.Roles, events.SignIn{Identity: person.Identity, Until: now.Add(person.RolesFor)}
	return who, true, nil
}

// freeName ends in part of the identity, so that what people call themselves never picks the whole name.
func (p *Project) freeName(person Person) (string, error) {
	const longestLabel, shortSuffix = 24, 6
	local, _, _ := strings.Cut(strings.ToLower(person.Label), "@")
	label := strings.Join(strings.FieldsFunc(local, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }), "-")
	if label = strings.TrimRight(label[:min(len(label), longestLabel)], "-"); label == "" {
		label = "user"
	}
	for _, name := range []string{label + "-" + person.Identity[:shortSuffix], label + "-" + person.Identity} {
		if _, taken := p.Principals[name]; !taken {
			return name, nil
		}
	}
	return "", ErrNameTaken
}

// Lapsed lists, without their roles, the people whose roles have run out.
func (p *Project) Lapsed(now time.Time) []events.Principal {
	var lapsed []events.Principal
	for _, who := range p.Principals {
		if who.SignsIn() && !who.Revoked && len(who.Roles) > 0 && !now.Before(who.SignIn.Until) {
			who.Roles = nil
			lapsed = append(lapsed, who.Principal)
		}
	}
	slices.SortFunc(lapsed, func(a, b events.Principal) int { return strings.Compare(a.Name, b.Name) })
	return lapsed
}

// onlyAdmits reports whether the event just gives people roles or more time, which can block no operation.
func (c *Control) onlyAdmits(event events.Event) bool {
	e, ok := event.(events.Applied)
	return ok && len(e.Policy) == 0 && !slices.ContainsFunc(e.Principals, func(p events.Principal) bool {
		old := c.Project(e.Project).Principals[p.Name]
		loses := slices.ContainsFunc(old.Roles, func(role string) bool { return !slices.Contains(p.Roles, role) })
		return p.SignIn.Identity == "" || loses || p.Disabled != old.Disabled || !sameSet(p.Conflicts, old.Conflicts)
	})
}
