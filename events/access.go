package events

import "time"

// SignIn marks a principal whose roles come from an identity provider's groups.
type SignIn struct {
	// Identity is the keyed digest of the provider's issuer and subject.
	Identity string `json:"identity"`
	// Until is when the roles lapse, unless a later sign-in extends them.
	Until time.Time `json:"until"`
}

// PassKind says what a secret is good for.
type PassKind string

// The kinds of pass.
const (
	// PassToken authenticates requests to the HTTP API.
	PassToken PassKind = "token"
	// PassLink is exchanged, once, for a session.
	PassLink PassKind = "link"
	// PassSession authenticates a browser to the inbox.
	PassSession PassKind = "session"
)

// Pass is the record of a secret that stands for a principal. The secret itself is stored nowhere.
type Pass struct {
	Kind      PassKind  `json:"kind"`
	Name      string    `json:"name,omitzero"`
	Digest    Digest    `json:"digest"`
	By        string    `json:"by"`
	IssuedAt  time.Time `json:"issued_at"`
	ExpiresAt time.Time `json:"expires_at"`
	// EndedAt is when it was revoked, spent or signed out of.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// Live reports whether the pass has neither ended nor expired.
func (p Pass) Live(now time.Time) bool { return p.EndedAt.IsZero() && now.Before(p.ExpiresAt) }

// PassesSet holds all of one principal's passes, so only the last one is read.
// It has a chain of its own, which keeps sign-ins out of the control chain.
type PassesSet struct {
	By        string `json:"by"`
	Project   string `json:"project"`
	Principal string `json:"principal"`
	Passes    []Pass `json:"passes"`
}
