package service

import (
	"context"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
)

// signInActor stands in the log for the identity provider's word. It cannot be a principal's name.
const signInActor = "(sign-in)"

// openSession stores a new session and, in the same event, spends the link that it came from, if any.
func (c *call) openSession(ctx context.Context, link events.Digest, life time.Duration) (secret string, err error) {
	secret = api.NewSecret(c.caller)
	return secret, c.changePasses(ctx, c.caller.Name, func(held passes, now time.Time) (passes, error) {
		by := signInActor
		if link != "" {
			i := held.find(events.PassLink, link)
			if i < 0 || !held[i].Live(now) {
				return nil, errUnauthenticated
			}
			held[i].EndedAt, by = now, held[i].By
		}
		return held.add(events.Pass{Kind: events.PassSession, Digest: events.Sum([]byte(secret)), By: by, IssuedAt: now, ExpiresAt: now.Add(life)})
	})
}

// SpendLink exchanges a one-time link for the secret of a session. Of concurrent calls one succeeds.
func (s *Service) SpendLink(ctx context.Context, link string, life time.Duration) (session string, refusal *api.Error) {
	c, pass, err := s.liveHolder(ctx, events.PassLink, link)
	if err == nil {
		session, err = c.openSession(ctx, pass.Digest, life)
	}
	if err != nil {
		return "", s.refusalFor(err)
	}
	return session, nil
}

// SignOut ends a session in every copy of the service.
func (s *Service) SignOut(ctx context.Context, session string) *api.Error {
	c, pass, err := s.holder(ctx, events.PassSession, session)
	if err == nil {
		err = c.changePasses(ctx, c.caller.Name, func(held passes, now time.Time) (passes, error) {
			i := held.find(pass.Kind, pass.Digest)
			if i < 0 || !held[i].Live(now) {
				return nil, nil
			}
			held[i].EndedAt = now
			return held, nil
		})
	}
	if err != nil {
		return s.refusalFor(err)
	}
	return nil
}

// Arrival is a person whom the identity provider has just vouched for, in one project.
type Arrival struct {
	events.Scope
	Issuer, Subject string
	// Person's Identity is filled in from Issuer and Subject.
	policy.Person
	// Enters asks for a session. Without it, only the roles of a person already known are updated.
	Enters bool
}

// SignIn gives a person the roles of their groups, and no others. The session's
// secret is empty if they do not enter, have no role, or are revoked or disabled.
func (s *Service) SignIn(ctx context.Context, a Arrival) (session string, err error) {
	tenant, err := s.Store.Tenant(ctx, a.Tenant)
	if err != nil {
		return "", err
	}
	a.Identity = s.Keys.Digest(a.Scope, "identity", a.Issuer+"\x00"+a.Subject)
	var who policy.Principal
	_, err = tenant.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
		project := control.Project(a.Project)
		admitted, changed, err := project.Admit(a.Person, s.Store.Now())
		who = admitted
		if !changed || !a.Enters && !project.Principals[who.Name].SignsIn() {
			return nil, err
		}
		return events.Applied{By: signInActor, Project: a.Project, Principals: []events.Principal{who.Principal}}, nil
	})
	if err != nil || !a.Enters || !who.Has(a.Roles...) {
		return "", err
	}
	c := &call{Service: s, tenant: tenant, caller: api.Caller{Scope: a.Scope, Name: who.Name}}
	return c.openSession(ctx, "", a.Session)
}

// lapseRoles takes their roles from people who have not signed in for too long, which
// blocks what they approved and has not run. Their sessions have expired by then.
func (s *Service) lapseRoles(ctx context.Context, tenant *store.Tenant, project string) {
	if len(tenant.CachedControl().Project(project).Lapsed(s.Now())) == 0 {
		return
	}
	_, err := tenant.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
		if lapsed := control.Project(project).Lapsed(s.Now()); len(lapsed) > 0 {
			return events.Applied{By: signInActor, Project: project, Principals: lapsed}, nil
		}
		return nil, nil
	})
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("cannot record that roles have lapsed", "tenant", tenant.Name(), "project", project, "error", err)
	}
}
