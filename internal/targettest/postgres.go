package targettest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/freeport"
)

const postgresPassword = "open-sesame-5432"

// Postgres is a real server with a data folder of its own.
type Postgres struct {
	address, passwordFile string
	command               func(name string, args ...string) *exec.Cmd
	stop                  func()
}

// StartPostgres starts a server. Without PostgreSQL on this machine it skips the test, or fails it if CI is set.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	bin := postgresFolder(t)
	// Not t.TempDir, whose parent the server's user may not enter.
	dir, err := os.MkdirTemp("", "countersign-postgres-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &Postgres{address: freeport.Pick().String(), passwordFile: filepath.Join(dir, "password")}
	must(t, os.WriteFile(p.passwordFile, []byte(postgresPassword+"\n"), 0o600))
	p.command = func(name string, args ...string) *exec.Cmd {
		//nolint:gosec // The programs are PostgreSQL's own, with arguments from this file.
		cmd := exec.CommandContext(context.WithoutCancel(t.Context()), filepath.Join(bin, name), append(args, "-D", "data")...)
		cmd.Dir = dir
		must(t, Unprivileged(cmd, dir, p.passwordFile))
		return cmd
	}
	if out, err := p.command("initdb", "--no-sync", "-U", "app", "-E", "UTF8", "--locale=C", "-A", "scram-sha-256", "--pwfile", p.passwordFile).CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.start(t)
	return p
}

func (p *Postgres) start(t testing.TB) {
	t.Helper()
	_, port, _ := net.SplitHostPort(p.address)
	server := p.command("postgres", "-F", "-h", "127.0.0.1", "-p", port, "-k", "")
	must(t, server.Start())
	p.stop = sync.OnceFunc(func() {
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait()
	})
	t.Cleanup(p.stop)
	pool := p.connect(t, "public")
	brokertest.Eventually(t, "PostgreSQL accepts connections", func() bool { return pool.Ping(t.Context()) == nil })
}

// Demote restarts the server as a standby.
func (p *Postgres) Demote(t testing.TB) {
	t.Helper()
	p.stop()
	signal := filepath.Join(filepath.Dir(p.passwordFile), "data", "standby.signal")
	must(t, os.WriteFile(signal, nil, 0o600))
	must(t, Unprivileged(&exec.Cmd{}, signal))
	p.start(t)
}

// PostgresFolder finds the folder of PostgreSQL's server programs.
func PostgresFolder() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	return filepath.Dir(path), err
}

func postgresFolder(t testing.TB) string {
	t.Helper()
	folder, err := PostgresFolder()
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("PostgreSQL is not installed, and CI must not skip its tests")
	}
	if err != nil {
		t.Skip("PostgreSQL is not installed")
	}
	return folder
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *Postgres) connect(t testing.TB, schema string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), fmt.Sprintf("postgres://app:%s@%s/postgres?sslmode=disable&search_path=%s", postgresPassword, p.address, schema))
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Books is a schema with a table of credits, which a target reaches through a link that can be cut.
type Books struct {
	*Link
	// DB goes straight to the server.
	DB       *pgxpool.Pool
	t        testing.TB
	settings string
}

// Books makes a fresh schema.
func (p *Postgres) Books(t testing.TB) *Books {
	t.Helper()
	schema := "books_" + strings.ToLower(rand.Text())
	b := &Books{Link: newLink(t, p.address), DB: p.connect(t, schema), t: t}
	b.settings = fmt.Sprintf(`url: "postgres://app@%s/postgres?sslmode=disable&search_path=%s", password: {file: %q}`, b.address, schema, p.passwordFile)
	b.Exec("CREATE SCHEMA " + schema + "; CREATE TABLE credits (id serial, effect text, amount numeric CHECK (amount > 0), note text)")
	return b
}

// Settings are the members of a postgres config that reach this schema.
func (b *Books) Settings() string { return b.settings }

// Config is a postgres config that inserts one credit for each effect.
func (b *Books) Config() string {
	return `{` + b.settings + `, statement: "INSERT INTO credits (effect, amount, note) VALUES ($1, $2, $3) RETURNING id, amount",` +
		` params: ["{effect_id}", "{action.amount}", "{action.?note}"]}`
}

// Inject sets how the database or its link behaves from now on.
func (b *Books) Inject(fault conformance.Fault) {
	if fault == conformance.Refuse {
		b.Exec("ALTER TABLE credits ADD CHECK (false) NOT VALID")
		return
	}
	b.Link.Inject(fault)
}

// Exec runs SQL straight on the server.
func (b *Books) Exec(sql string) {
	b.t.Helper()
	_, err := b.DB.Exec(b.t.Context(), sql)
	must(b.t, err)
}

// Count is how many credits the effect has made.
func (b *Books) Count(id events.Digest) (n int) {
	if err := b.DB.QueryRow(b.t.Context(), "SELECT count(*) FROM credits WHERE effect = $1", string(id)).Scan(&n); err != nil {
		b.t.Error(err)
	}
	return n
}
