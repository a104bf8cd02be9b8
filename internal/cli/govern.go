package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
)

type applyCmd struct {
	Config string `default:"countersign.yaml" env:"COUNTERSIGN_CONFIG" help:"The config file." placeholder:"FILE"`
	DryRun bool   `help:"List the open operations that the change would block, and change nothing."`
}

func (c *applyCmd) Run(ctx context.Context, g *Globals) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	return g.session(func(s session) error {
		scope := s.client.Caller().Scope
		project, ok := cfg.Project(scope)
		if !ok {
			return fmt.Errorf("%s has no project %s", c.Config, scope)
		}
		request := api.ApplyRequest{Principals: project.PrincipalList(), DryRun: c.DryRun}
		if request.Policy, err = json.Marshal(project.Policy); err != nil {
			return err
		}
		if g.As != "" && !c.DryRun {
			if err := s.giveKeys(ctx, request.Principals); err != nil {
				return err
			}
		}
		applied, err := call(ctx, s, api.Apply, request)
		if err != nil {
			return err
		}
		return show(g, applied, printApplied)
	})
}

// giveKeys makes credentials in the local data folder for principals that have no key yet.
func (s session) giveKeys(ctx context.Context, principals []events.Principal) error {
	known, err := call(ctx, s, api.Principals, struct{}{})
	if err != nil {
		return err
	}
	settled := map[string]bool{}
	for _, p := range known.Principals {
		settled[p.Name] = p.Key != "" || p.Revoked || p.SignIn.Identity != ""
	}
	for i, p := range principals {
		if p.Key == "" && !settled[p.Name] {
			if principals[i].Key, err = datadir.EnsureKey(s.Dir, s.client.Caller().Scope, p.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func printApplied(w io.Writer, a api.Applied) {
	printItems(w, a.Blocks)
	switch {
	case !a.Changed:
		line(w, "Nothing to change.")
	case a.DryRun:
		line(w, "This would block %d open operations. Nothing has changed.", a.BlockCount)
	case a.BlockCount > 0:
		line(w, "Applied. It blocks %d open operations; `countersign reopen --blocked` asks for them again.", a.BlockCount)
	default:
		line(w, "Applied.")
	}
	if len(a.Unlisted) > 0 {
		line(w, "Not in the file, and still active until revoked: %s", strings.Join(a.Unlisted, ", "))
	}
}

type principalCmd struct {
	List   principalListCmd   `cmd:"" help:"List the project's principals."`
	Add    principalAddCmd    `cmd:"" help:"Add a principal and write its credentials."`
	Revoke principalRevokeCmd `cmd:"" help:"Revoke a principal for good."`
}

type principalListCmd struct{}

func (*principalListCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Principals, struct{}{}, func(w io.Writer, list api.PrincipalList) {
		rows := [][]string{{"NAME", "ROLES", "STATE"}}
		for _, p := range list.Principals {
			state := "active"
			switch {
			case p.Revoked:
				state = "revoked"
			case p.Disabled:
				state = "disabled"
			case p.SignIn.Identity != "":
				state = "signs in; roles until " + when(p.SignIn.Until)
			}
			rows = append(rows, []string{p.Name, strings.Join(p.Roles, ","), state})
		}
		table(w, rows)
	})
}

type principalAddCmd struct {
	Name  string   `arg:"" help:"The principal's name."`
	Roles []string `aliases:"role" help:"Its roles, separated by commas."`
	Key   string   `xor:"key" help:"Its own public nkey; then no credentials are written."`
	Out   string   `xor:"key" help:"Where to write its credentials; the default is the data folder." placeholder:"FILE"`
}

func (c *principalAddCmd) Run(ctx context.Context, g *Globals) error {
	if err := events.CheckName(c.Name); err != nil {
		return fmt.Errorf("%q: %w", c.Name, err)
	}
	return g.session(func(s session) error {
		principal, file, made := events.Principal{Name: c.Name, Roles: c.Roles, Key: c.Key}, "", false
		if c.Key == "" {
			scope := s.client.Caller().Scope
			file = cmp.Or(c.Out, datadir.CredentialsFile(g.Dir, scope, c.Name))
			var err error
			if principal.Key, made, err = datadir.EnsureCredentials(file, api.Caller{Scope: scope, Name: c.Name}); err != nil {
				return err
			}
		}
		changed, err := call(ctx, s, api.AddPrincipal, principal)
		if err != nil {
			if made && !errors.Is(err, client.ErrNoAnswer) {
				err = errors.Join(err, os.Remove(file))
			}
			return err
		}
		return show(g, changed, func(w io.Writer, changed api.Changed) {
			printChanged(w, changed)
			fields(w, "credentials", file)
		})
	})
}

type principalRevokeCmd struct {
	Name        string `arg:"" help:"The principal's name."`
	Compromised bool   `help:"Record that its key is in other hands."`
}

func (c *principalRevokeCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.RevokePrincipal, api.RevokeRequest{Name: c.Name, Compromised: c.Compromised}, printChanged)
}

type describeCmd struct{}

func (*describeCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Describe, struct{}{}, func(w io.Writer, d api.Description) {
		line(w, "%s in %s: %s", d.Principal, d.Scope, strings.Join(d.Roles, ", "))
		var rows [][]string
		for _, a := range d.Actions {
			rows = append(rows, []string{"  " + a.Kind, "run by " + string(a.RunBy), a.Description})
		}
		table(w, rows)
		for _, p := range d.Pauses {
			line(w, "Paused: kind %s, requester %s", cmp.Or(p.Kind, "(all)"), cmp.Or(p.Requester, "(all)"))
		}
	})
}
