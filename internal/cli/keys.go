package cli

import (
	"io"

	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/keys"
)

// KeysCmd manages a deployment's keys.
type KeysCmd struct {
	Rotate keysRotateCmd `cmd:"" help:"Replace the signing keys, while the deployment runs."`
	Init   keysInitCmd   `cmd:"" help:"Make the keys of a new deployment, and a NATS config that knows them."`
}

type keysInitCmd struct{}

type keysMade struct {
	Keys       string   `json:"keys"`
	NATSConfig string   `json:"nats_config"`
	Roots      []string `json:"roots"`
}

func (*keysInitCmd) Run(g *Globals) error {
	set, err := keys.Init(keys.Folder(g.Dir))
	if err != nil {
		return err
	}
	if err := broker.WriteConfig(g.Dir, set); err != nil {
		return err
	}
	return show(g, keysMade{keys.Folder(g.Dir), broker.ConfigFile(g.Dir), set.Roots()}, func(w io.Writer, made keysMade) {
		line(w, "Wrote the keys to %s. Back them up: the log cannot be used without them.", made.Keys)
		line(w, "Start the server, and then the pools:")
		line(w, "  nats-server -c %s --store_dir %s", made.NATSConfig, broker.StoreFolder(g.Dir))
		for _, pool := range []keys.Name{keys.Service, keys.Projector, keys.Worker, keys.Reconciler} {
			line(w, "  %s --dir %s", pool, g.Dir)
		}
	})
}
