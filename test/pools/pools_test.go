package pools_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/keys"
)

// payments counts every POST. It acts at once, and holds back its answer to a "slow" order.
type payments struct {
	*httptest.Server
	release chan struct{}
	mu      sync.Mutex
	posts   int
	bodies  map[string][]byte
}

func startPayments(t *testing.T) *payments {
	p := &payments{release: make(chan struct{}), bodies: map[string][]byte{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /refunds", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.posts, p.bodies[r.Header.Get("Idempotency-Key")] = p.posts+1, body
		p.mu.Unlock()
		if strings.Contains(string(body), "slow") {
			select {
			case <-p.release:
			case <-r.Context().Done():
			}
		}
	})
	mux.HandleFunc("GET /refunds/{id}", func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.bodies[r.PathValue("id")] == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(p.bodies[r.PathValue("id")])
	})
	p.Server = httptest.NewServer(mux)
	t.Cleanup(p.Close)
	return p
}

func (p *payments) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.posts
}

func (d *deployment) refund(order string, amount int) (id string) {
	d.t.Helper()
	d.cli("propose", "refund", "--action", fmt.Sprintf(`{"order":%q,"amount":%d}`, order, amount), "--as", "agent")
	return "refund/order-" + order
}

func status(url string) int {
	response, err := http.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestTwoCopiesOfEachPool(t *testing.T) {
	t.Parallel()
	target := startPayments(t)
	d := deploy(t, target.URL)
	var processes []pool
	for pool := range seeds {
		processes = append(processes, d.start(pool), d.start(pool))
	}
	for _, p := range processes {
		for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
			eventually(t, p.Path+" serves "+path, func() bool { return status(p.http(t)+path) == http.StatusOK })
		}
	}

	ids := []string{d.refund("1042", 4200)}
	d.cli("approve", ids[0], "--version", "1", "--as", "reviewer1")
	d.cli("approve", ids[0], "--version", "1", "--as", "reviewer2")
	for i := range 7 {
		ids = append(ids, d.refund(fmt.Sprint(i), 100))
	}
	for _, id := range ids {
		d.cli("await", id, "--timeout", "30s", "--as", "agent")
	}
	eventually(t, "the index lists them all", func() bool {
		return strings.Count(d.cli("list", "--status", "completed", "--as", "ops"), "refund/order-") == len(ids)
	})
	t.Run("the stock nats CLI", func(t *testing.T) { stockCLI(t, d, ids[0]) })
	for _, p := range processes {
		check(t, p.Terminate())
	}
	if target.count() != len(ids) {
		t.Errorf("%d operations made %d refunds", len(ids), target.count())
	}
}

func stockCLI(t *testing.T, d *deployment, id string) {
	program, err := exec.LookPath("nats")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("the nats CLI is not on the PATH")
	}
	out, err := exec.Command(program, "--no-context", "--server", d.url, "--nkey", filepath.Join(d.root, "review-service/creds/acme/billing/agent.nk"),
		"--inbox-prefix", "_INBOX.acme.billing.agent", "request", "countersign.cmd.acme.billing.agent.get", `{"id":"`+id+`"}`).CombinedOutput()
	if err != nil || !strings.Contains(string(out), `"status":"completed"`) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAWorkerThatIsStoppedMidCall(t *testing.T) {
	t.Parallel()
	target := startPayments(t)
	d := deploy(t, target.URL)
	service, worker := d.start(keys.Service), d.start(keys.Worker)
	service.http(t)
	ready := worker.http(t) + "/readyz"

	// No reconciler runs yet, so only the worker itself can complete this one.
	id := d.refund("slow-1", 100)
	eventually(t, "the first call is in flight", func() bool { return target.count() == 1 })
	check(t, worker.Cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the worker is stopping", func() bool { return status(ready) == http.StatusServiceUnavailable })
	target.release <- struct{}{}
	check(t, worker.Wait())
	if out := d.cli("get", id, "--json", "--as", "agent"); !strings.Contains(out, `"outcome":"succeeded"`) {
		t.Errorf("after SIGTERM: %s", out)
	}

	worker = d.start(keys.Worker)
	id = d.refund("slow-2", 100)
	eventually(t, "the second call is in flight", func() bool { return target.count() == 2 })
	check(t, worker.Cmd.Process.Kill())
	d.start(keys.Worker)
	d.start(keys.Reconciler)
	d.cli("await", id, "--timeout", "60s", "--as", "agent")
	if target.count() != 2 {
		t.Errorf("two operations made %d refunds", target.count())
	}
}

// refused reports whether the server answers an act with a permissions violation.
func refused(t *testing.T, conn *nats.Conn, act func() error) bool {
	t.Helper()
	check(t, act())
	check(t, conn.Flush())
	return conn.LastError() != nil && strings.Contains(conn.LastError().Error(), "Permissions Violation")
}

func TestEachKeyPublishesOnlyWhatItsJobNeeds(t *testing.T) {
	t.Parallel()
	d := deploy(t, "http://127.0.0.1:9000")
	ledger := []keys.Name{keys.Service, keys.Worker, keys.Reconciler}
	for subject, allowed := range map[string][]keys.Name{
		"countersign.log.acme.billing.0":                 ledger,
		"countersign.ext.authority.authorize":            ledger,
		"countersign.control.acme.state":                 {keys.Service},
		"countersign.ext.source":                         {keys.Service},
		"$JS.API.STREAM.MSG.DELETE.COUNTERSIGN_LOG_acme": {keys.Service},
		"$KV.COUNTERSIGN_INDEX_acme.key":                 {keys.Projector},
		"countersign.notice.acme.billing.approved":       {keys.Projector},
		"$JS.API.STREAM.DELETE.COUNTERSIGN_LOG_acme":     nil,
		"$JS.API.STREAM.PURGE.COUNTERSIGN_LOG_acme":      nil,
		"$JS.API.STREAM.UPDATE.COUNTERSIGN_LOG_acme":     nil,
		"countersign.cmd.acme.billing.ops.apply":         nil,
	} {
		for _, name := range append(ledger, keys.Projector, keys.ServiceCallers, keys.ExtTarget, keys.ExtAuthority, keys.ExtSource) {
			conn := d.connect(name)
			if got := !refused(t, conn, func() error { return conn.Publish(subject, nil) }); got != slices.Contains(allowed, name) {
				t.Errorf("%s may publish to %s: %v", name, subject, got)
			}
		}
	}
}

func TestEachExtensionAnswersOnlyItsOwnRequests(t *testing.T) {
	t.Parallel()
	d := deploy(t, "http://127.0.0.1:9000")
	owners := map[string]keys.Name{
		"countersign.ext.tickets.create": keys.ExtTarget, "countersign.ext.authority.principal": keys.ExtAuthority, "countersign.ext.source": keys.ExtSource,
	}
	service := d.connect(keys.Service)
	for subject, owner := range owners {
		for _, name := range owners {
			conn := d.connect(name)
			denied := refused(t, conn, func() error {
				_, err := conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond([]byte(name)) })
				return err
			})
			if denied == (name == owner) {
				t.Errorf("%s may answer on %s: %v", name, subject, !denied)
			}
		}
		if reply := must(service.Request(subject, nil, time.Minute)); string(reply.Data) != string(owner) {
			t.Errorf("%s answered on %s", reply.Data, subject)
		}
	}
}
