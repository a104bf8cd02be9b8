package cli

import (
	"context"
	"fmt"
	"io"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

type tokenCmd struct {
	Issue  tokenIssueCmd  `cmd:"" help:"Make a bearer token for a principal, and print it this once."`
	List   tokenListCmd   `cmd:"" help:"List live tokens."`
	Revoke tokenRevokeCmd `cmd:"" help:"Revoke a token."`
}

type tokenArgs struct {
	Principal string `arg:"" help:"The principal that the token stands for."`
	Name      string `default:"default" help:"Tells the principal's tokens apart."`
}

type tokenIssueCmd struct {
	tokenArgs
	Expires events.Duration `default:"90d" help:"How long the token lasts."`
}

// Run prints nothing but the secret on standard output, so that a script can capture it.
func (c *tokenIssueCmd) Run(ctx context.Context, g *Globals) error {
	if c.Expires == 0 {
		return fmt.Errorf("--expires %s would never be valid; give a time such as 90d", c.Expires)
	}
	return g.session(func(s session) error {
		secret := api.NewSecret(api.Caller{Scope: s.client.Caller().Scope, Name: c.Principal})
		token, err := call(ctx, s, api.IssueToken, api.IssueTokenRequest{
			TokenRef: api.TokenRef(c.tokenArgs), Digest: events.Sum([]byte(secret)), Expires: c.Expires,
		})
		if err != nil {
			return err
		}
		type issued struct {
			api.Token
			Secret string `json:"token"`
		}
		return show(g, issued{token, secret}, func(w io.Writer, _ issued) {
			line(g.Err, "Token %q of %s, valid until %s. It is not shown again.", token.Name, token.Principal, when(token.ExpiresAt))
			line(w, "%s", secret)
		})
	})
}

type tokenListCmd struct {
	Principal string `arg:"" optional:"" help:"List only this principal's tokens."`
}

func (c *tokenListCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Tokens, api.TokensRequest(*c), func(w io.Writer, list api.TokenList) {
		rows := [][]string{{"PRINCIPAL", "NAME", "ISSUED BY", "ISSUED", "EXPIRES"}}
		for _, t := range list.Tokens {
			rows = append(rows, []string{t.Principal, t.Name, t.IssuedBy, when(t.IssuedAt), when(t.ExpiresAt)})
		}
		table(w, rows)
	})
}

type tokenRevokeCmd struct{ tokenArgs }

func (c *tokenRevokeCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.RevokeToken, api.TokenRef(c.tokenArgs), printChanged)
}

type linkCmd struct{}

func (*linkCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) error {
		secret := api.NewSecret(s.client.Caller())
		link, err := call(ctx, s, api.IssueLink, api.LinkRequest{Digest: events.Sum([]byte(secret))})
		if err != nil {
			return err
		}
		type issued struct {
			api.Link
			URL string `json:"url"`
		}
		return show(g, issued{link, link.Prefix + secret}, func(w io.Writer, made issued) {
			line(g.Err, "Open this to sign in as %s. It works once, until %s.", s.client.Caller().Name, when(link.ExpiresAt))
			line(w, "%s", made.URL)
		})
	})
}
