package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/datadir"
)

// Connect opens a client as the principal that the flags name.
func (g *Globals) Connect() (*client.Client, error) {
	url := g.URL
	if url == "" {
		address, err := datadir.ReadAddress(g.Dir)
		if err != nil {
			return nil, err
		}
		url = address.NATS
	}
	file, err := g.credentialsFile()
	if err != nil {
		return nil, err
	}
	credentials, err := client.ReadCredentials(file)
	if err != nil {
		return nil, err
	}
	var options []nats.Option
	if g.CA != "" {
		options = append(options, nats.RootCAs(g.CA))
	}
	return client.Connect(url, credentials, options...)
}

func (g *Globals) credentialsFile() (string, error) {
	switch {
	case g.Creds != "" && g.As != "":
		return "", errors.New("give --as or --creds, not both")
	case g.Creds != "":
		return g.Creds, nil
	case g.As == "":
		return "", errors.New("say who you are with --as NAME or --creds FILE")
	}
	for _, name := range [...]string{g.As, cmp.Or(g.Tenant, "-"), cmp.Or(g.Project, "-")} {
		if err := events.CheckName(name); err != nil {
			return "", fmt.Errorf("%q: %w", name, err)
		}
	}
	pattern := datadir.CredentialsFile("", events.Scope{Tenant: cmp.Or(g.Tenant, "*"), Project: cmp.Or(g.Project, "*")}, g.As)
	found, err := fs.Glob(os.DirFS(g.Dir), pattern)
	switch {
	case err != nil || len(found) == 0:
		return "", fmt.Errorf("%s holds no credentials for %s; `countersign principal add` makes them", g.Dir, g.As)
	case len(found) > 1:
		return "", fmt.Errorf("%s is in several projects (%s); choose with --tenant and --project", g.As, strings.Join(found, ", "))
	}
	return path.Join(g.Dir, found[0]), nil
}

// session is a connection for one command.
type session struct {
	*Globals
	client *client.Client
}

func (g *Globals) session(run func(session) error) error {
	c, err := g.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	return run(session{g, c})
}

func call[Request, Reply any](ctx context.Context, s session, verb api.Verb[Request, Reply], request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Wait)
	defer cancel()
	return client.Call(ctx, s.client, verb, request)
}

// send is the whole of most commands: one verb, and its reply printed.
func send[Request, Reply any](ctx context.Context, g *Globals, verb api.Verb[Request, Reply], request Request, text func(io.Writer, Reply)) error {
	return g.session(func(s session) error {
		reply, err := call(ctx, s, verb, request)
		if err != nil {
			return err
		}
		return show(g, reply, text)
	})
}
