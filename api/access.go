package api

import (
	"crypto/rand"
	"regexp"
	"time"

	"countersign.example/countersign/events"
)

// The verbs of access. The caller makes the secret with NewSecret and sends only
// its digest, so the secret crosses no wire and a repeat adds no second one.
var (
	IssueToken  = Verb[IssueTokenRequest, Token]{"token-issue", "Register a bearer token for the HTTP API"}
	Tokens      = Verb[TokensRequest, TokenList]{"tokens", "List live bearer tokens"}
	RevokeToken = Verb[TokenRef, Changed]{"token-revoke", "Revoke a bearer token"}
	IssueLink   = Verb[LinkRequest, Link]{"link", "Register a one-time link that signs you in to the inbox"}
)

// Inspect is what the inbox builds a review page from.
var Inspect = Verb[Ref, Inspection]{"inspect", "Read an operation, and what you can do with it now"}

// CodeUnauthenticated refuses a token, link or session that is unknown, ended or expired.
const CodeUnauthenticated = "unauthenticated"

// Lifetimes of secrets.
const (
	DefaultTokenLife = 90 * 24 * time.Hour
	LinkLife         = 10 * time.Minute
)

// TokenRef names a token. Without a principal it is one of the caller's own.
type TokenRef struct {
	Principal string `json:"principal,omitzero"`
	Name      string `json:"name"`
}

// IssueTokenRequest registers the SHA-256 digest of a secret as a principal's token.
type IssueTokenRequest struct {
	TokenRef
	Digest  events.Digest   `json:"digest"`
	Expires events.Duration `json:"expires,omitzero"`
}

// TokensRequest selects one principal's tokens. Without one it selects all that the caller may see.
type TokensRequest struct {
	Principal string `json:"principal,omitzero"`
}

// Token describes a bearer token without its secret.
type Token struct {
	TokenRef
	IssuedBy  string    `json:"issued_by"`
	IssuedAt  time.Time `json:"issued_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// TokenList is live tokens, by principal and then oldest first.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}

// LinkRequest registers the SHA-256 digest of a secret as the caller's one-time link.
type LinkRequest struct {
	Digest events.Digest `json:"digest"`
}

// Link says how to use the secret: append it to Prefix and open that in a browser.
type Link struct {
	Prefix    string    `json:"prefix"`
	ExpiresAt time.Time `json:"expires_at"`
}

// LinkPath is the path of a one-time link up to its secret.
const LinkPath = "/link/"

// Inspection is an operation as one principal can act on it.
type Inspection struct {
	Operation Operation `json:"operation"`
	// Can lists the verbs that would do something now. Each still checks for itself.
	Can []string `json:"can"`
	// Barred says why a reviewer of an open review cannot approve it.
	Barred string `json:"barred,omitzero"`
	// Condition is the expression of the rule that decided, while the pinned policy is in force.
	Condition string `json:"condition,omitzero"`
	// DoubtVersion is the version whose outcome is in doubt, and Resolvers how many operators it takes to end that.
	DoubtVersion int `json:"doubt_version,omitzero"`
	Resolvers    int `json:"resolvers,omitzero"`
}

// NewSecret makes the secret of a token, link or session. It names its principal,
// which tells the service where to look for the digest.
func NewSecret(c Caller) string {
	return "cs_" + c.Tenant + "." + c.Project + "." + c.Name + "." + rand.Text()
}

var secretPattern = regexp.MustCompile(`^cs_([\w-]{1,64})\.([\w-]{1,64})\.([\w-]{1,64})\.[A-Za-z0-9]{26,128}$`)

// SecretHolder is the principal that a secret claims to stand for. It proves nothing.
func SecretHolder(secret string) (Caller, bool) {
	m := secretPattern.FindStringSubmatch(secret)
	if m == nil {
		return Caller{}, false
	}
	return Caller{Scope: events.Scope{Tenant: m[1], Project: m[2]}, Name: m[3]}, true
}
