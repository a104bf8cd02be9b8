package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/client"
	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/freeport"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/localcluster"
	"countersign.example/countersign/internal/payments"
)

// site is a deployment of real processes on a throwaway folder, and its payment server.
type site struct {
	ctx       context.Context
	bin, root string
	// dir holds the credentials.
	dir       string
	options   []nats.Option
	bank      *payments.Server
	processes []*localcluster.Process
	clients   []*client.Client
	// lastPeak is the most memory, in KiB, that the last command held.
	lastPeak int64
}

func newSite(ctx context.Context, bin string, hold func(*http.Request)) *site {
	root := must(os.MkdirTemp("", "countersign-bench-"))
	return &site{ctx: ctx, bin: bin, root: root, dir: filepath.Join(root, "data"), bank: must(payments.Start(hold))}
}

func (s *site) close() {
	for _, c := range s.clients {
		c.Close()
	}
	for _, p := range slices.Backward(s.processes) {
		if p.Running() {
			_ = p.Stop(os.Kill) // It reports the kill.
		}
	}
	s.bank.Close()
	check(os.RemoveAll(s.root))
}

// config is the job's config with pairs of text replaced.
func (s *site) config(replacements ...string) string {
	listen := fmt.Sprintf("listen: {nats: %q, http: %q}\n", freeport.Pick(), freeport.Pick())
	return listen + strings.NewReplacer(replacements...).Replace(bench.Config(1, s.bank.URL))
}

// start starts processes together and waits until all are ready.
func (s *site) start(processes ...*localcluster.Process) {
	for _, p := range processes {
		if check(p.Start()); !slices.Contains(s.processes, p) {
			s.processes = append(s.processes, p)
		}
	}
	for _, p := range processes {
		until(s.ctx, p.Name+" is ready", func() bool {
			if !p.Running() {
				check(fmt.Errorf("%s ended:\n%s", p.Name, p.Output()))
			}
			return p.Ready()
		})
	}
}

// serve runs every role and the server in one process.
func (s *site) serve(config string) *localcluster.Process {
	check(os.WriteFile(filepath.Join(s.root, "countersign.yaml"), []byte(config), 0o600))
	p := &localcluster.Process{
		Name: "serve", Path: filepath.Join(s.bin, "countersign"), Dir: s.root, Log: filepath.Join(s.root, "serve.log"), Args: []string{"serve"},
	}
	s.start(p)
	return p
}

func (s *site) address() datadir.Address { return must(datadir.ReadAddress(s.dir)) }

func (s *site) client(name string) *client.Client {
	c := must(datadir.Connect(s.address().NATS, s.dir, bench.Scope(0), name, s.options...))
	s.clients = append(s.clients, c)
	return c
}

// connect joins the server with one of the deployment's own keys.
func (s *site) connect(name keys.Name) *nats.Conn {
	return must(broker.Dialer{URL: s.address().NATS, Keys: must(keys.Load(keys.Folder(s.dir), name)), Log: slog.New(slog.DiscardHandler)}.Connect(name))
}

func (s *site) job() *bench.Job {
	job := must(bench.Connect(s.address().NATS, s.dir, 1, s.bank, s.options...))
	s.clients = slices.Concat(s.clients, job.Agents, job.Reviewers)
	return job
}

// cli runs the countersign command, which must succeed.
func (s *site) cli(args ...string) string {
	cmd := exec.CommandContext(s.ctx, filepath.Join(s.bin, "countersign"), args...) //nolint:gosec // It is the binary under test.
	cmd.Dir = s.root
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		check(fmt.Errorf("countersign %.200q: %w\n%s", args, err, &stderr))
	}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		s.lastPeak = usage.Maxrss
	}
	return string(out)
}

// metric sums a metric's series at a process's HTTP address.
func (s *site) metric(url, name string) (sum float64) {
	page := fetch(http.DefaultClient, must(http.NewRequestWithContext(s.ctx, http.MethodGet, url+"/metrics", nil)))
	series := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1)
	if len(series) == 0 {
		check(fmt.Errorf("%s has no metric %s", url, name))
	}
	for _, match := range series {
		sum += must(strconv.ParseFloat(match[1], 64))
	}
	return sum
}
