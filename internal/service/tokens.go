package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/policy"
)

func tokenOf(principal string, p events.Pass) api.Token {
	return api.Token{TokenRef: api.TokenRef{Principal: principal, Name: p.Name}, IssuedBy: p.By, IssuedAt: p.IssuedAt, ExpiresAt: p.ExpiresAt}
}

func (ps passes) liveToken(name string, now time.Time) int {
	return slices.IndexFunc(ps, func(p events.Pass) bool { return p.Kind == events.PassToken && p.Name == name && p.Live(now) })
}

// register stores a pass unless its digest is on record, so that a repeat can revive none.
func (c *call) register(ctx context.Context, principal string, pass events.Pass, life time.Duration) (stored events.Pass, err error) {
	if err := checkDigest("digest", pass.Digest); err != nil {
		return stored, err
	}
	err = c.changePasses(ctx, principal, func(held passes, now time.Time) (passes, error) {
		if i := held.find(pass.Kind, pass.Digest); i >= 0 {
			if stored = held[i]; !stored.Live(now) || stored.Name != pass.Name {
				return nil, refuse(api.CodeConflict, "digest: that secret has been used before; make a new one")
			}
			return nil, nil
		}
		if held.liveToken(pass.Name, now) >= 0 {
			return nil, refuse(api.CodeConflict, "name: %s has a live token of that name; revoke it, or choose another name", principal)
		}
		stored = pass
		stored.By, stored.IssuedAt, stored.ExpiresAt = c.caller.Name, now, now.Add(life)
		return held.add(stored)
	})
	return stored, err
}

// issueToken is for admins alone: a holder who could issue tokens would outlive the revocation of its own.
func (c *call) issueToken(ctx context.Context, r api.IssueTokenRequest) (api.Token, error) {
	if err := cmp.Or(c.needs(policy.RoleAdmin), inMember("name", events.CheckName(r.Name))); err != nil {
		return api.Token{}, err
	}
	name := cmp.Or(r.Principal, c.caller.Name)
	switch who := c.project.Principals[name]; {
	case !who.Active():
		return api.Token{}, refuse(api.CodeInvalid, "principal: there is no active principal %s", screen.Quote(name))
	case who.SignsIn():
		return api.Token{}, refuse(api.CodeInvalid, "principal: %s signs in at the identity provider, and cannot have a token", name)
	}
	pass, err := c.register(ctx, name, events.Pass{Kind: events.PassToken, Name: r.Name, Digest: r.Digest}, r.Expires.Or(api.DefaultTokenLife))
	return tokenOf(name, pass), err
}

func (c *call) tokens(ctx context.Context, r api.TokensRequest) (api.TokenList, error) {
	names, oversees := []string{cmp.Or(r.Principal, c.caller.Name)}, c.who.Has(policy.RoleAdmin, policy.RoleAuditor)
	switch {
	case !oversees && (!c.who.Active() || names[0] != c.caller.Name):
		return api.TokenList{}, errForbidden("the tokens' principal, an admin or an auditor")
	case oversees && r.Principal == "":
		names = slices.Sorted(maps.Keys(c.project.Principals))
	}
	var list api.TokenList
	for _, name := range names {
		if who := c.project.Principals[name]; who.Name == "" || who.Revoked || who.SignsIn() {
			continue
		}
		held, err := c.passesOf(ctx, name)
		if err != nil {
			return list, err
		}
		for _, pass := range held {
			if pass.Kind == events.PassToken && pass.Live(c.Now()) {
				list.Tokens = append(list.Tokens, tokenOf(name, pass))
			}
		}
	}
	return list, nil
}

func (c *call) revokeToken(ctx context.Context, r api.TokenRef) (reply api.Changed, err error) {
	name := cmp.Or(r.Principal, c.caller.Name)
	if !c.who.Has(policy.RoleAdmin) && (!c.who.Active() || name != c.caller.Name) {
		return reply, errForbidden("the token's principal or an admin")
	}
	err = c.changePasses(ctx, name, func(held passes, now time.Time) (passes, error) {
		i := held.liveToken(r.Name, now)
		if reply.Changed = i >= 0; reply.Changed {
			held[i].EndedAt = now
			return held, nil
		}
		// A misspelt name must not pass for a revocation.
		if !slices.ContainsFunc(held, func(p events.Pass) bool { return p.Kind == events.PassToken && p.Name == r.Name }) {
			return nil, refuse(api.CodeInvalid, "name: %s has no token %s", screen.Quote(name), screen.Quote(r.Name))
		}
		return nil, nil
	})
	return reply, err
}

func (c *call) issueLink(ctx context.Context, r api.LinkRequest) (api.Link, error) {
	if !c.who.Active() {
		return api.Link{}, errForbidden("a principal of this project")
	}
	pass, err := c.register(ctx, c.caller.Name, events.Pass{Kind: events.PassLink, Digest: r.Digest}, api.LinkLife)
	return api.Link{Prefix: c.WebURL + api.LinkPath, ExpiresAt: pass.ExpiresAt}, err
}
