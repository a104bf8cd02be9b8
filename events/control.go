package events

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// KeyAdded lets a public key sign events of one use from here on.
type KeyAdded struct {
	By  string `json:"by"`
	Key string `json:"key"`
	Use KeyUse `json:"use"`
}

// KeyRevoked ends a key. What it signed earlier stays valid.
type KeyRevoked struct {
	By  string `json:"by"`
	Key string `json:"key"`
}

// Principal is a person or program in one project.
type Principal struct {
	Name  string   `json:"name"`
	Roles []string `json:"roles"`
	// Key is the public nkey with which the principal connects.
	Key string `json:"key,omitzero"`
	// Conflicts lists the requesters and subjects on whose operations it may not vote.
	Conflicts []string `json:"conflicts,omitempty"`
	// Disabled suspends the principal; unlike a revocation, it can be undone.
	Disabled bool `json:"disabled,omitzero"`
	// SignIn is set by a sign-in alone, and then the principal has no key.
	SignIn SignIn `json:"sign_in,omitzero"`
}

// Applied changes a project in one step: it replaces the policy, where one is
// given, and sets the listed principals.
type Applied struct {
	By         string         `json:"by"`
	Project    string         `json:"project"`
	Policy     jsontext.Value `json:"policy,omitzero"`
	Principals []Principal    `json:"principals,omitempty"`
}

// PrincipalRevoked ends a principal for good.
type PrincipalRevoked struct {
	By          string `json:"by"`
	Project     string `json:"project"`
	Name        string `json:"name"`
	Compromised bool   `json:"compromised,omitzero"`
}

// Pause selects what is not dispatched. With neither field it is the whole project.
type Pause struct {
	Kind      string `json:"kind,omitzero"`
	Requester string `json:"requester,omitzero"`
}

// PauseSet starts or lifts a pause.
type PauseSet struct {
	By      string `json:"by"`
	Project string `json:"project"`
	Pause
	Paused bool `json:"paused"`
}

// SourceHoldSet starts or lifts a legal hold on all that came from one source
// receipt or concerns one subject. Ref is the keyed digest of either.
type SourceHoldSet struct {
	By      string `json:"by"`
	Project string `json:"project"`
	Ref     string `json:"ref"`
	Held    bool   `json:"held"`
}

// Spend is what a budget let through up to one moment.
type Spend struct {
	At    time.Time `json:"at"`
	Count int       `json:"count"`
	Sum   float64   `json:"sum,omitzero"`
}

// BudgetSpent holds all that counts against a budget, so only the last one is read.
type BudgetSpent struct {
	Spends []Spend `json:"spends"`
}
