package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"

	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/upkeep"
)

// deployment is the flag of the commands that work with the key folder instead of a principal's credentials.
type deployment struct {
	Config string `env:"COUNTERSIGN_CONFIG" help:"The config file. The default is countersign.yaml, if there is one." placeholder:"FILE"`
}

func (d deployment) options(g *Globals) (upkeep.Options, error) {
	o := upkeep.Options{
		Dir: g.Dir, URL: g.URL, CA: g.CA, Progress: g.progress(),
		Log: slog.New(slog.NewTextHandler(g.Err, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	var err error
	if o.Config, err = config.Load(cmp.Or(d.Config, config.DefaultFile)); d.Config == "" && errors.Is(err, fs.ErrNotExist) {
		o.Config, err = &config.Config{}, nil
	}
	return o, err
}

func (d deployment) session(g *Globals, run func(*upkeep.Session) error) error {
	o, err := d.options(g)
	if err != nil {
		return err
	}
	s, err := upkeep.Open(o)
	if err != nil {
		return err
	}
	defer s.Close()
	return run(s)
}

// progressPeriod keeps a short run silent.
const progressPeriod = 2 * time.Second

func (g *Globals) progress() func(step string, done, total uint64) {
	last := time.Now()
	return func(step string, done, total uint64) {
		if time.Since(last) < progressPeriod {
			return
		}
		if last = time.Now(); total == 0 {
			line(g.Err, "%s: %d", step, done)
		} else {
			line(g.Err, "%s: %d of %d (%d%%)", step, done, total, 100*done/total)
		}
	}
}

type backupCmd struct {
	deployment
	Folder string `arg:"" help:"A new folder to write."`
	NoKeys bool   `help:"Leave out the keys and credentials, which you then keep by other means."`
}

func (c *backupCmd) Run(ctx context.Context, g *Globals) error {
	return c.session(g, func(s *upkeep.Session) error {
		manifest, err := s.Backup(ctx, c.Folder, !c.NoKeys)
		if err != nil {
			return err
		}
		return show(g, manifest, func(w io.Writer, m upkeep.Manifest) {
			line(w, "Backed up to %s:", c.Folder)
			printLogs(w, m)
			if !c.NoKeys {
				line(w, "It holds the deployment's private keys. Guard it as you guard them.")
			}
		})
	})
}

func printLogs(w io.Writer, m upkeep.Manifest) {
	var pairs []string
	for _, saved := range m.Logs {
		pairs = append(pairs, saved.Tenant, humanize.Bytes(saved.Bytes))
	}
	fields(w, pairs...)
}

type restoreCmd struct {
	deployment
	Folder string `arg:"" help:"A folder that backup wrote."`
}

func (c *restoreCmd) Run(ctx context.Context, g *Globals) error {
	o, err := c.options(g)
	if err != nil {
		return err
	}
	o.Log = slog.New(slog.DiscardHandler) // That the log has lost events is what this command itself reports.
	manifest, err := upkeep.Restore(ctx, o, c.Folder, g.Tenant)
	if err != nil {
		return err
	}
	return show(g, manifest, func(w io.Writer, m upkeep.Manifest) {
		line(w, "Restored to %s:", when(m.Time))
		printLogs(w, m)
		line(w, "All that came later is lost, so dispatch is paused. Start the deployment, and as an operator of each project run:")
		line(w, "  countersign recovery status")
	})
}

type keysRotateCmd struct {
	deployment
	Finish bool `help:"Make no new keys; complete a rotation that was left waiting or was cut short."`
}

func (c *keysRotateCmd) Run(ctx context.Context, g *Globals) error {
	return c.session(g, func(s *upkeep.Session) error {
		rotation, err := s.Rotate(ctx, c.Finish, g.Wait)
		if err != nil {
			return err
		}
		return show(g, rotation, func(w io.Writer, r upkeep.Rotation) {
			line(w, "Every tenant now takes generation %d of the signing keys alone.", r.Generation)
			fields(w, "review", r.Review, "ledger", r.Ledger)
			line(w, "Make a new backup: earlier ones lack these keys.")
		})
	})
}
