package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"

	"countersign.example/countersign/events"
)

// OIDC is an identity provider, and what its groups mean.
type OIDC struct {
	Issuer, ClientID, ClientSecret string
	Scopes                         []string
	GroupsClaim                    string
	RolesFor                       time.Duration
	// Grants gives the roles that the groups hold in each project, in a fixed order, even where they hold none.
	Grants func(groups []string) []Grant

	// provider is discovered at the first sign-in, so that its outage does not keep the service from starting.
	provider atomic.Pointer[oidc.Provider]
}

// Grant is the roles of one person in one project.
type Grant struct {
	events.Scope
	Roles []string
}

var providerClient = &http.Client{Timeout: 10 * time.Second}

// identity is what a verified ID token says.
type identity struct {
	subject, label string
	groups         []string
}

func (o *OIDC) client(ctx context.Context, redirectURL string) (*oauth2.Config, error) {
	if o.provider.Load() == nil {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, providerClient), o.Issuer)
		if err != nil {
			return nil, fmt.Errorf("discover %s: %w", o.Issuer, err)
		}
		o.provider.Store(provider)
	}
	return &oauth2.Config{
		ClientID: o.ClientID, ClientSecret: o.ClientSecret, Endpoint: o.provider.Load().Endpoint(),
		RedirectURL: redirectURL, Scopes: append([]string{oidc.ScopeOpenID}, o.Scopes...),
	}, nil
}

// redeem exchanges a code, and checks the ID token's signature, issuer, audience, expiry and nonce.
func (o *OIDC) redeem(ctx context.Context, redirectURL, code string, f flow) (identity, error) {
	client, err := o.client(ctx, redirectURL)
	if err != nil {
		return identity{}, err
	}
	ctx = oidc.ClientContext(ctx, providerClient)
	token, err := client.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its text can quote the client secret.
		return identity{}, fmt.Errorf("the provider refused the code with status %d and error %q", refused.Response.StatusCode, refused.ErrorCode)
	}
	if err != nil {
		return identity{}, err
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := o.provider.Load().Verifier(&oidc.Config{ClientID: o.ClientID}).Verify(ctx, raw)
	if err != nil {
		return identity{}, err
	}
	if id.Nonce != f.Nonce || id.Subject == "" {
		return identity{}, errors.New("the ID token has no subject, or is for another sign-in")
	}
	var claims map[string]jsontext.Value
	if err := id.Claims(&claims); err != nil {
		return identity{}, err
	}
	label := cmp.Or(first(texts(claims["preferred_username"])), first(texts(claims["email"])), first(texts(claims["name"])))
	return identity{subject: id.Subject, label: label, groups: texts(claims[o.GroupsClaim])}, nil
}

// texts reads a claim that is a list of strings or, as some providers send a list of one, a string.
func texts(claim jsontext.Value) []string {
	var list []string
	var one string
	switch {
	case json.Unmarshal(claim, &list) == nil:
		return list
	case json.Unmarshal(claim, &one) == nil:
		return []string{one}
	}
	return nil
}

func first(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}
