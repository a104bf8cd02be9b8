// Package remote asks a service on NATS to act as the policy's Authority.
// No answer, a late one and one that cannot be read all count as unreachable.
package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

// The subjects that the service answers on.
const (
	// PrincipalSubject takes a Lookup and answers with an events.Principal.
	PrincipalSubject = "countersign.ext.authority.principal"
	// AuthorizeSubject takes a policy.Case and answers with a policy.Grant.
	AuthorizeSubject = "countersign.ext.authority.authorize"
)

const timeout = 2 * time.Second

// Lookup asks for a principal.
type Lookup struct {
	events.Scope
	Name string `json:"name"`
}

// Authority implements policy.Authority.
type Authority struct{ Conn *nats.Conn }

// Principal implements policy.Authority.
func (a Authority) Principal(ctx context.Context, scope events.Scope, name string) (events.Principal, error) {
	var p events.Principal
	err := a.request(ctx, PrincipalSubject, Lookup{scope, name}, &p)
	if err == nil && p.Roles == nil {
		err = errors.New("the reply has no roles member; a stranger has []")
	}
	return p, err
}

// Authorize implements policy.Authority.
func (a Authority) Authorize(ctx context.Context, c policy.Case) (policy.Grant, error) {
	// A refusal blocks the operation, so an error object must not be read as one.
	var reply struct {
		Allowed    *bool  `json:"allowed"`
		Delegation string `json:"delegation"`
	}
	if err := a.request(ctx, AuthorizeSubject, c, &reply); err != nil {
		return policy.Grant{}, err
	}
	if reply.Allowed == nil {
		return policy.Grant{}, errors.New("the reply has no allowed member")
	}
	return policy.Grant{Allowed: *reply.Allowed, Delegation: reply.Delegation}, nil
}

func (a Authority) request(ctx context.Context, subject string, request, reply any) error {
	body, err := json.Marshal(request, events.Verbatim)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	msg, err := a.Conn.RequestWithContext(ctx, subject, body)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", subject, err)
	case msg.Header.Get(micro.ErrorCodeHeader) != "":
		return fmt.Errorf("%s: the service reported an error", subject)
	case json.Unmarshal(msg.Data, reply) != nil:
		return fmt.Errorf("%s: the reply is not the expected JSON", subject)
	}
	return nil
}
