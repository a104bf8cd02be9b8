package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/freeport"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/localcluster"
	"countersign.example/countersign/internal/private"
)

// pools is a site whose roles and servers are all separate processes.
type pools struct {
	*site
	layout localcluster.Layout
	// http holds each running copy's address, by its name.
	http map[string]string
}

func startPools(ctx context.Context, bin string, replicas int, hold func(*http.Request)) *pools {
	s := newSite(ctx, bin, hold)
	p := &pools{site: s, layout: localcluster.Layout(s.root), http: map[string]string{}}
	s.dir = p.layout.Path(string(keys.Service))
	var urls, routes []string
	var servers []*localcluster.Process
	for range replicas {
		urls, routes = append(urls, freeport.Pick().String()), append(routes, freeport.Pick().String())
	}
	for i, name := range localcluster.Nodes[:replicas] {
		servers = append(servers, p.layout.Node(bin, name, localcluster.Addresses{Client: urls[i], Route: routes[i], Advertise: routes[i], Peers: slices.Delete(slices.Clone(routes), i, i+1)}))
		urls[i] = map[int]string{1: "nats://", 3: "tls://"}[replicas] + urls[i]
	}
	check(p.layout.Prepare(bench.Config(1, s.bank.URL), urls))
	if replicas == 1 {
		p.useOneServer(servers[0], urls[0])
	} else {
		s.options = []nats.Option{nats.RootCAs(p.layout.CA())}
	}
	s.start(servers...)
	for _, pool := range localcluster.Pools {
		p.add(pool, string(pool))
	}
	return p
}

// useOneServer swaps the cluster's files for the single-node ones, which have no TLS.
func (p *pools) useOneServer(server *localcluster.Process, url string) {
	master := p.layout.Master()
	check(broker.WriteConfig(master, must(keys.Load(keys.Folder(master)))))
	server.Args = []string{"-c", broker.ConfigFile(master), "-p", url[len("nats://127.0.0.1:"):]}
	check(private.WriteFile(p.layout.Config(), []byte("nats: {url: "+strconv.Quote(url)+"}\n"+bench.Config(1, p.bank.URL))))
}

var httpAddress = regexp.MustCompile(`http=(\S+)`)

func (p *pools) add(pool keys.Name, name string) {
	process := p.layout.Pool(p.bin, pool, name, "--http", "127.0.0.1:0")
	p.start(process)
	p.http[name] = httpAddress.FindStringSubmatch(process.Output())[1]
}

type poolsCmd struct{}

func (*poolsCmd) Run(ctx context.Context, f *flags) error {
	for _, replicas := range []int{1, 3} {
		func() {
			p := startPools(ctx, f.Bin, replicas, nil)
			defer p.close()
			job := p.job()
			many, one := must(job.Run(ctx, load(manyCallers, 8000))), must(job.Run(ctx, load(1, 500)))
			report(fmt.Sprintf("four pools, %d server(s)", replicas), "%.0f a second; one caller %.2f ms", many.PerSecond, one.P50)
			if replicas == 1 {
				p.conflicts(job)
			}
		}()
	}
	p := startPools(ctx, f.Bin, 1, func(*http.Request) { time.Sleep(100 * time.Millisecond) })
	defer p.close()
	config := must(os.ReadFile(p.layout.Config()))
	// With the default of 128 calls in flight, one worker would already use up both cores.
	check(private.WriteFile(p.layout.Config(), bytes.Replace(config, []byte("            http: {url"), []byte("            concurrency: 16\n            http: {url"), 1)))
	job := p.job()
	for workers := 1; workers <= 4; workers++ {
		if workers > 1 {
			p.add(keys.Worker, fmt.Sprint("worker", workers))
		}
		must(job.Run(ctx, load(manyCallers, 1000))) // The workers take up the config and find each other.
		if workers != 3 {
			report(fmt.Sprintf("%d worker(s) of 16 calls each, 100 ms target", workers), "%.0f a second", must(job.Run(ctx, load(manyCallers, 1500*workers))).PerSecond)
		}
	}
	return nil
}

func load(callers, operations int) bench.Load {
	return bench.Load{Callers: callers, Operations: operations, ActionBytes: actionBytes}
}

// conflicts races duplicate commands through two copies of review-service, and reports the share that lost a CAS.
func (p *pools) conflicts(job *bench.Job) {
	p.add(keys.Service, "second-service")
	total := func(name string) (sum float64) {
		for _, url := range p.http {
			sum += p.metric(url, name)
		}
		return sum
	}
	for _, racedOf10 := range []int{0, 9} {
		const operations = 6000
		lost, effects := total("countersign_cas_conflicts_total"), p.bank.Count()
		result := must(bench.Measure(p.ctx, manyCallers, operations, func(ctx context.Context, _, n int) error {
			id, action := fmt.Sprint("raced/", racedOf10, "/", n), bench.Action(n, actionBytes)
			var rival sync.WaitGroup
			defer rival.Wait()
			if n%10 < racedOf10 {
				rival.Go(func() { _, _ = job.Agents[0].Propose(ctx, api.ProposeRequest{Kind: "refund", ID: id, Action: action}) })
			}
			return job.Operation(ctx, 0, id, action)
		}, nil))
		if effects = p.bank.Count() - effects; effects != operations {
			check(fmt.Errorf("%d effects for %d operations", effects, operations))
		}
		lost = total("countersign_cas_conflicts_total") - lost
		const appendsEach = 4
		report(fmt.Sprintf("two services, %.1f%% of appends lose their CAS", 100*lost/(lost+appendsEach*operations)), "%.0f a second", result.PerSecond)
	}
}

type soakCmd struct {
	For time.Duration `default:"10m" help:"How long to keep up the load."`
}

func (c *soakCmd) Run(ctx context.Context, f *flags) error {
	p := startPools(ctx, f.Bin, 1, nil)
	defer p.close()
	job, start, done := p.job(), time.Now(), 0
	for part := range 5 {
		resident := map[keys.Name][]float64{}
		for time.Since(start) < c.For*time.Duration(part+1)/5 {
			done += must(job.Run(ctx, load(manyCallers, 4000))).Operations
			for _, pool := range localcluster.Pools {
				resident[pool] = append(resident[pool], p.metric(p.http[string(pool)], "process_resident_memory_bytes")/(1<<20))
			}
		}
		line := ""
		for _, pool := range localcluster.Pools {
			line += fmt.Sprintf("%s %.0f  ", pool, median(resident[pool]))
		}
		report(fmt.Sprintf("resident MiB at %s, %d operations finished", time.Since(start).Round(time.Second), done), "%s", line)
	}
	return nil
}
