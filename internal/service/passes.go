package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
)

const (
	// maxPasses bounds a principal's passes of one kind, and so the size of each event on its chain.
	maxPasses = 16
	// tokenAfterlife keeps a token on record for an attempt that was begun with it to be finished.
	tokenAfterlife = 7 * 24 * time.Hour
)

var errUnauthenticated = refuse(api.CodeUnauthenticated, "the token is unknown, expired or revoked")

// passes are one principal's, oldest first.
type passes []events.Pass

func (ps passes) find(kind events.PassKind, digest events.Digest) int {
	return slices.IndexFunc(ps, func(p events.Pass) bool { return p.Kind == kind && p.Digest == digest })
}

// add makes room by dropping a dead pass of the kind, or else the oldest link or session. A live token is never dropped.
func (ps passes) add(pass events.Pass) (passes, error) {
	now, count := pass.IssuedAt, 0
	ps = slices.DeleteFunc(ps, func(p events.Pass) bool {
		return now.After(p.ExpiresAt) && (p.Kind != events.PassToken || now.After(p.ExpiresAt.Add(tokenAfterlife)))
	})
	for _, p := range ps {
		if p.Kind == pass.Kind {
			count++
		}
	}
	if count < maxPasses {
		return append(ps, pass), nil
	}
	drop := slices.IndexFunc(ps, func(p events.Pass) bool { return p.Kind == pass.Kind && !p.Live(now) })
	if drop < 0 && pass.Kind == events.PassToken {
		return nil, refuse(api.CodeTooLarge, "a principal has at most %d live tokens; revoke one first", maxPasses)
	}
	if drop < 0 {
		drop = slices.IndexFunc(ps, func(p events.Pass) bool { return p.Kind == pass.Kind })
	}
	return append(slices.Delete(ps, drop, drop+1), pass), nil
}

func (c *call) passChain(principal string) events.Address {
	return events.Address{Scope: events.Scope{Tenant: c.caller.Tenant}, Handle: "passes-" + c.Keys.Digest(c.caller.Scope, "passes", principal)}
}

func (c *call) passesOf(ctx context.Context, principal string) (passes, error) {
	last, err := c.tenant.LastOfChain(ctx, c.passChain(principal))
	set, _ := last.(events.PassesSet)
	return set.Passes, err
}

// changePasses stores what change makes of a copy of the passes, unless that is nil.
func (c *call) changePasses(ctx context.Context, principal string, change func(passes, time.Time) (passes, error)) error {
	return c.tenant.UpdateChain(ctx, c.passChain(principal), func(last events.Event) (events.Event, error) {
		set, _ := last.(events.PassesSet)
		next, err := change(slices.Clone(set.Passes), c.Store.Now())
		if next == nil || err != nil {
			return nil, err
		}
		return events.PassesSet{By: c.caller.Name, Project: c.caller.Project, Principal: principal, Passes: next}, nil
	})
}

// holder finds the pass that has the secret, whether or not it is live.
func (s *Service) holder(ctx context.Context, kind events.PassKind, secret string) (*call, events.Pass, error) {
	caller, ok := api.SecretHolder(secret)
	if !ok {
		return nil, events.Pass{}, errUnauthenticated
	}
	tenant, err := s.Store.Tenant(ctx, caller.Tenant)
	if errors.Is(err, store.ErrNoTenant) {
		err = errUnauthenticated
	}
	if err != nil {
		return nil, events.Pass{}, err
	}
	c := &call{Service: s, caller: caller, tenant: tenant}
	held, err := c.passesOf(ctx, caller.Name)
	if err != nil {
		return nil, events.Pass{}, err
	}
	i := held.find(kind, events.Sum([]byte(secret)))
	if i < 0 {
		return nil, events.Pass{}, errUnauthenticated
	}
	return c, held[i], nil
}

// liveHolder is holder for a live pass of a principal who is neither revoked nor disabled.
func (s *Service) liveHolder(ctx context.Context, kind events.PassKind, secret string) (*call, events.Pass, error) {
	c, pass, err := s.holder(ctx, kind, secret)
	if err != nil {
		return nil, pass, err
	}
	// The cached state may let a revoked principal this far, because every verb looks it up afresh.
	who := c.tenant.CachedControl().Project(c.caller.Project).Principals[c.caller.Name]
	if who.Disabled {
		err = c.identify(ctx)
		who = c.who
	}
	if err == nil && (!pass.Live(c.Now()) || who.Revoked || who.Disabled) {
		err = errUnauthenticated
	}
	return c, pass, err
}

// Authenticate says whom a secret stands for. It reads the log, so every copy of the service agrees.
func (s *Service) Authenticate(ctx context.Context, kind events.PassKind, secret string) (api.Caller, *api.Error) {
	return s.callerOf(s.liveHolder(ctx, kind, secret))
}

// AuthenticateFinish also accepts a token that has ended or whose principal has.
// An outcome must stay recordable, and finish asks for the attempt's nonce besides.
func (s *Service) AuthenticateFinish(ctx context.Context, token string) (api.Caller, *api.Error) {
	return s.callerOf(s.holder(ctx, events.PassToken, token))
}

func (s *Service) callerOf(c *call, _ events.Pass, err error) (api.Caller, *api.Error) {
	if err != nil {
		refusal := s.refusalFor(err)
		s.metrics.refusals.WithLabelValues("", refusal.Code).Inc()
		return api.Caller{}, refusal
	}
	return c.caller, nil
}
