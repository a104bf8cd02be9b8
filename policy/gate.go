package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

// Authority is a host's own source of roles and permissions. It must be safe for
// concurrent use and return when ctx ends. An error means that it could not be
// reached: nothing is dispatched, and nothing is blocked either.
type Authority interface {
	// Principal gives a principal's present roles. A stranger has none.
	Principal(ctx context.Context, scope events.Scope, name string) (events.Principal, error)
	// Authorize says whether an action that the policy admits may still happen.
	Authorize(ctx context.Context, c Case) (Grant, error)
}

// Grant is an Authority's answer. The zero value refuses.
type Grant struct {
	Allowed bool `json:"allowed"`
	// Delegation names the credential scope or grant, and is stored with the intent.
	Delegation string `json:"delegation,omitzero"`
}

// ErrUnreachable wraps the error of an Authority.
var ErrUnreachable = errors.New("the authority cannot be reached")

// Case is one proposal version whose authority is in question.
type Case struct {
	events.Scope
	ID        string         `json:"id"`
	Kind      string         `json:"kind"`
	Action    jsontext.Value `json:"action"`
	Requester string         `json:"requester"`
	// FormerRequesters have handed the operation on.
	FormerRequesters []string     `json:"former_requesters,omitempty"`
	Subjects         []string     `json:"subjects,omitempty"`
	Terms            events.Terms `json:"terms"`
	// Voters have approved this version so far.
	Voters    []string `json:"voters,omitempty"`
	Escalated bool     `json:"escalated,omitzero"`
}

// Ruling is the Gate's answer. Authority is set unless the case is denied.
type Ruling struct {
	// Denied is the event that blocks the case, but for its Version.
	Denied *events.Denied
	Paused bool
	// Recovery may hold back the operation even if nothing else does.
	Recovery  events.Recovery
	Authority events.Authority
}

// Gate checks authority against a tenant's control state and, if there is one,
// an outside Authority. It does not count votes: that is the review's job.
type Gate struct{ Outside Authority }

// Principal looks up a principal now. An outside authority supplies the roles,
// but cannot bring back one who is revoked or disabled here.
func (g Gate) Principal(ctx context.Context, c *Control, scope events.Scope, name string) (Principal, error) {
	local := c.Project(scope.Project).Principals[name]
	if g.Outside == nil || local.Revoked || local.Disabled {
		return local, nil
	}
	outside, err := ask(func() (events.Principal, error) { return g.Outside.Principal(ctx, scope, name) })
	if err != nil || len(outside.Roles) == 0 {
		return Principal{}, err
	}
	outside.Name, outside.Key, outside.Conflicts = name, local.Key, slices.Concat(local.Conflicts, outside.Conflicts)
	return Principal{Principal: outside}, nil
}

// Check rules on the policy pin, the requester, each voter and the action, in that order.
func (g Gate) Check(ctx context.Context, c *Control, k Case) (Ruling, error) {
	project := c.Project(k.Project)
	denied, err := g.denial(ctx, c, k)
	if err != nil {
		return Ruling{}, err
	}
	var grant Grant
	if denied == nil && g.Outside != nil {
		if grant, err = ask(func() (Grant, error) { return g.Outside.Authorize(ctx, k) }); err != nil {
			return Ruling{}, err
		}
		if !grant.Allowed {
			denied = &events.Denied{Cause: events.CauseAuthorityRefused}
		}
	}
	if denied != nil {
		denied.ControlSeq = c.Seq
		return Ruling{Denied: denied}, nil
	}
	if screen.Text(grant.Delegation, screen.MaxID) != nil {
		grant.Delegation = "(not shown)" // The authority sent the credential instead of its name.
	}
	return Ruling{Paused: project.Paused(k.Kind, k.Requester), Recovery: project.Recovery, Authority: events.Authority{
		Policy: k.Terms.Policy.Digest, Rule: k.Terms.Rule, Votes: k.Voters, Delegation: grant.Delegation, ControlSeq: c.Seq,
	}}, nil
}

func (g Gate) denial(ctx context.Context, c *Control, k Case) (*events.Denied, error) {
	policy := c.Project(k.Project).Policy
	if _, listed := policy.kinds[k.Kind]; !listed {
		return &events.Denied{Cause: events.CauseActionWithdrawn}, nil
	}
	if pin, ok := policy.Pin(k.Kind, k.Terms.Tier); !ok || pin.Digest != k.Terms.Policy.Digest {
		return &events.Denied{Cause: events.CausePolicyReplaced}, nil
	}
	requester, err := g.Principal(ctx, c, k.Scope, k.Requester)
	if err != nil {
		return nil, err
	}
	if !policy.MayRequest(requester, k.Kind) {
		return &events.Denied{Cause: events.CauseRequesterIneligible, Principal: k.Requester}, nil
	}
	tier := policy.tiers[k.Terms.Tier]
	for _, name := range k.Voters {
		voter, err := g.Principal(ctx, c, k.Scope, name)
		if err != nil {
			return nil, err
		}
		// A vote cast before an escalation still counts after it.
		admitted := tier.Admits(voter, false) || tier.Admits(voter, k.Escalated)
		if !admitted || name == k.Requester || voter.ConflictedIn(k) {
			return &events.Denied{Cause: events.CauseApproverIneligible, Principal: name}, nil
		}
	}
	return nil, nil
}

// MayRequest reports whether the principal can stand as the requester of such an
// operation: a requester of any kind, an operator only of a compensation.
func (p *Policy) MayRequest(principal Principal, kind string) bool {
	if principal.Has(RoleRequester) {
		return true
	}
	for _, a := range p.Actions {
		if a.Compensation.Kind == kind && principal.Has(RoleOperator) {
			return true
		}
	}
	return false
}

// ask calls a host's code, whose panic must not take a pool down.
func ask[T any](call func() (T, error)) (answer T, err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%w: it panicked", ErrUnreachable)
		}
	}()
	if answer, err = call(); err != nil {
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return answer, err
}
