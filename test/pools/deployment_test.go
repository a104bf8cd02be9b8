// Package pools_test runs the four pools as processes, each with only its own
// keys, against a server that runs the files of deploy/nats.
package pools_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/test/process"
)

var bin string

func TestMain(m *testing.M) { process.Main(m, &bin, "../../cmd/...") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var eventually = process.Eventually

// seeds are the only secrets that each pool is given.
var seeds = map[keys.Name][]keys.Name{
	keys.Service:    {keys.Service, keys.ServiceCallers, keys.ServiceAuth, keys.Issuer, keys.Review, keys.Ledger, keys.Index},
	keys.Projector:  {keys.Projector},
	keys.Worker:     {keys.Worker, keys.Ledger},
	keys.Reconciler: {keys.Reconciler, keys.Ledger},
}

type deployment struct {
	t    *testing.T
	root string
	url  string
	keys *keys.Set
}

func deploy(t *testing.T, target string) *deployment {
	d := &deployment{t: t, root: t.TempDir()}
	master := filepath.Join(d.root, "master")
	d.cli("keys", "init", "--dir", master)
	d.keys = must(keys.Load(keys.Folder(master), keys.All()...))
	for pool, names := range seeds {
		from, to := keys.Folder(master), keys.Folder(filepath.Join(d.root, string(pool)))
		check(t, os.MkdirAll(to, 0o700))
		check(t, os.Link(filepath.Join(from, "public.json"), filepath.Join(to, "public.json")))
		for _, name := range names {
			check(t, os.Link(filepath.Join(from, string(name)+".nk"), filepath.Join(to, string(name)+".nk")))
		}
	}

	options := must(server.ProcessConfigFile(broker.ConfigFile(master)))
	options.Port, options.StoreDir, options.NoSigs = server.RANDOM_PORT, broker.StoreFolder(master), true
	s := must(server.NewServer(options))
	s.Start()
	t.Cleanup(s.Shutdown)
	eventually(t, "the server listens", func() bool { return s.ReadyForConnections(time.Second) })
	d.url = s.ClientURL()

	text := strings.NewReplacer("127.0.0.1:4222", s.Addr().String(), ":8080", ":0", "http://127.0.0.1:9000", target, "timeout: 5s", "timeout: 2s\n            lag: 0s")
	check(t, os.WriteFile(filepath.Join(d.root, config.DefaultFile), []byte(text.Replace(string(config.Starter))), 0o600))
	return d
}

// cli runs the countersign command on review-service's folder, and requires that it succeeds.
func (d *deployment) cli(args ...string) string {
	d.t.Helper()
	command := exec.Command(filepath.Join(bin, "countersign"), args...)
	command.Dir, command.Env = d.root, []string{"COUNTERSIGN_DIR=" + string(keys.Service)}
	out, err := command.CombinedOutput()
	if err != nil {
		d.t.Fatalf("countersign %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func (d *deployment) connect(name keys.Name) *nats.Conn {
	conn := must(nats.Connect(d.url, nats.Nkey(d.keys.ID(name), must(d.keys.Pair(name)).Sign),
		nats.CustomInboxPrefix("_INBOX."+string(name)), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	d.t.Cleanup(conn.Close)
	return conn
}

type pool struct{ *process.Process }

var readyLine = regexp.MustCompile(`msg=ready .*http=(\S+)`)

// http waits until the process is ready, and returns its address.
func (p pool) http(t *testing.T) string {
	t.Helper()
	eventually(t, p.Path+" is ready", func() bool { return readyLine.MatchString(p.String()) })
	return readyLine.FindStringSubmatch(p.String())[1]
}

func (d *deployment) start(name keys.Name) pool {
	p := process.Start(d.t, d.root, filepath.Join(bin, string(name)), "--dir", string(name))
	d.t.Cleanup(func() {
		if strings.Contains(p.String(), "ermissions") {
			d.t.Errorf("%s needs a permission that it lacks", name)
		}
	})
	return pool{p}
}
