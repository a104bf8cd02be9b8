package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"countersign.example/countersign/internal/freeport"
	"countersign.example/countersign/internal/targettest"
)

// postgres is a server on its defaults, fsync and synchronous commit among them.
type postgres struct {
	dir, bin, port string
	server         *exec.Cmd
}

func startPostgres(ctx context.Context, wrapper []string) *postgres {
	p := &postgres{dir: must(os.MkdirTemp("", "countersign-peer-")), bin: must(targettest.PostgresFolder()), port: fmt.Sprint(freeport.Pick().Port())}
	if out, err := p.command(nil, "initdb", "--no-sync", "-U", "peer", "-A", "trust", "-E", "UTF8", "--locale=C").CombinedOutput(); err != nil {
		check(fmt.Errorf("initdb: %w\n%s", err, out))
	}
	p.server = p.command(wrapper, "postgres", "-h", "127.0.0.1", "-p", p.port, "-k", "")
	check(p.server.Start())
	until(ctx, "PostgreSQL is up", func() bool { return p.exec(ctx, "SELECT 1") == nil })
	return p
}

func (p *postgres) command(wrapper []string, name string, args ...string) *exec.Cmd {
	argv := slices.Concat(wrapper, []string{filepath.Join(p.bin, name), "-D", "data"}, args)
	cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...) //nolint:gosec // They are PostgreSQL's own programs.
	cmd.Dir = p.dir
	check(targettest.Unprivileged(cmd, p.dir))
	return cmd
}

func (p *postgres) url(database string) string {
	return "postgres://peer@" + net.JoinHostPort("127.0.0.1", p.port) + "/" + database + "?sslmode=disable"
}

func (p *postgres) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx) //nolint:errcheck // The statement's result is what matters.
	_, err = conn.Exec(ctx, sql)
	return err
}

// withDatabase gives the peer a fresh database, on which it is at its fastest, and
// drops it so that no vacuum runs while Countersign is timed.
func (p *postgres) withDatabase(ctx context.Context, use func(url string)) {
	name := "run_" + strings.ToLower(rand.Text())
	check(p.exec(ctx, "CREATE DATABASE "+name))
	use(p.url(name))
	check(p.exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)"))
}

func (p *postgres) stop() {
	check(p.command(nil, "pg_ctl", "stop", "-m", "immediate").Run())
	_ = p.server.Wait() // It reports the immediate stop.
	check(os.RemoveAll(p.dir))
}
