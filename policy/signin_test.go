package policy_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

const anaIdentity = "0123456789abcdef0123456789abcdef"

var signInTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func withPrincipals(t *testing.T, c *policy.Control, principals ...events.Principal) *policy.Control {
	t.Helper()
	next, err := c.Preview(events.Applied{Project: "p", Principals: principals})
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestASignInStoresAndRescansOnlyWhenItMust(t *testing.T) {
	const day = 24 * time.Hour
	control := &policy.Control{}
	for _, step := range []struct {
		name           string
		after          time.Duration
		roles          string
		stores, shifts bool
	}{
		{name: "a stranger with no role"},
		{name: "the first sign-in", roles: "reviewer", stores: true},
		{name: "the next week", after: 6 * day, roles: "reviewer"},
		{name: "past half the time", after: 8 * day, roles: "reviewer", stores: true},
		{name: "a new group", after: 8 * day, roles: "operator reviewer", stores: true},
		{name: "no group left", after: 8 * day, stores: true, shifts: true},
		{name: "still none, much later", after: 99 * day},
	} {
		person := policy.Person{Identity: anaIdentity, Label: "Ana", Roles: strings.Fields(step.roles), RolesFor: 14 * day, Session: time.Hour}
		who, stores, err := control.Project("p").Admit(person, signInTime.Add(step.after))
		before := control.Shifts
		if stores {
			control = withPrincipals(t, control, who.Principal)
		}
		if shifts := control.Shifts != before; err != nil || stores != step.stores || shifts != step.shifts {
			t.Errorf("%s: stores %t, shifts %t, error %v", step.name, stores, shifts, err)
		}
	}
}

func TestASignInTakesNobodysName(t *testing.T) {
	person := policy.Person{Identity: anaIdentity, Label: "ana@example.com", Roles: []string{"reviewer"}, RolesFor: time.Hour}
	control := &policy.Control{}
	for _, want := range []string{"ana-012345", "ana-" + anaIdentity} {
		if who, _, err := control.Project("p").Admit(person, signInTime); who.Name != want || err != nil {
			t.Fatalf("she is %q, not %q: %v", who.Name, want, err)
		}
		control = withPrincipals(t, control, events.Principal{Name: want, Roles: []string{"admin"}})
	}
	if _, stores, err := control.Project("p").Admit(person, signInTime); stores || !errors.Is(err, policy.ErrNameTaken) {
		t.Errorf("with both names taken: %v", err)
	}
}

func TestAnAdminCanSuspendAPersonButNotForgeOne(t *testing.T) {
	signIn := events.SignIn{Identity: anaIdentity, Until: signInTime}
	control := withPrincipals(t, &policy.Control{}, events.Principal{Name: "ana", Roles: []string{"reviewer"}, SignIn: signIn})
	applied, err := control.Diff("ops", "p", nil, []events.Principal{{Name: "ana", Disabled: true}, {Name: "forged", SignIn: signIn}})
	if err != nil {
		t.Fatal(err)
	}
	project := withPrincipals(t, control, applied.Principals...).Project("p")
	who, _, _ := project.Admit(policy.Person{Identity: anaIdentity, Roles: []string{"reviewer"}, RolesFor: time.Hour}, signInTime)
	if who.Name != "ana" || who.Active() || project.Principals["forged"].SignsIn() {
		t.Errorf("the principals are %+v", project.Principals)
	}
}
