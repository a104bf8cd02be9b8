// Command cluster runs three NATS servers and the four pools on loopback, until
// it is interrupted. `make cluster` builds the binaries and starts it.
package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/localcluster"
	"countersign.example/countersign/internal/pool"
)

type flags struct {
	Dir       string `default:"data/cluster" type:"path" help:"Where to keep keys, certificates, stores and logs."`
	Bin       string `default:"bin" type:"path" help:"The folder that holds nats-server and the pools."`
	Port      int    `default:"4222" help:"The first of the three client ports."`
	RoutePort int    `default:"6222" help:"The first of the three ports between servers."`
	HTTP      string `name:"http" default:"127.0.0.1:8080" help:"Where review-service serves HTTP."`
	Prepare   bool   `help:"Only make the folders, for servers on the hosts nats1, nats2 and nats3."`
}

func main() {
	var f flags
	command := kong.Parse(&f, kong.Description("Run three NATS servers and the four pools on loopback."))
	command.FatalIfErrorf(f.run(pool.SignalContext()))
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func (f flags) run(ctx context.Context) error {
	layout := localcluster.Layout(f.Dir)
	var urls []string
	for i, node := range localcluster.Nodes {
		if f.Prepare {
			urls = append(urls, fmt.Sprintf("tls://%s:%d", node, f.Port))
		} else {
			urls = append(urls, "tls://"+loopback(f.Port+i))
		}
	}
	if err := layout.Prepare(string(config.Starter), urls); err != nil || f.Prepare {
		return err
	}
	processes := f.processes(layout, strings.Join(urls, ","))
	defer func() {
		for _, p := range slices.Backward(processes) {
			_ = p.Stop(syscall.SIGTERM) // How it ended is in its log.
		}
	}()
	for _, p := range processes {
		if err := start(ctx, p); err != nil || ctx.Err() != nil {
			return err
		}
		fmt.Printf("%-17s is ready; its log is %s\n", p.Name, p.Log)
	}
	fmt.Printf("\nThe config is %s. In another terminal:\n\n", layout.Config())
	fmt.Printf("  export COUNTERSIGN_DIR=%s COUNTERSIGN_CA=%s\n", layout.Path(string(keys.Service)), layout.CA())
	fmt.Printf("  %s exec deploy --id deploy/v1 --as agent -- echo deployed\n\n", filepath.Join(f.Bin, "countersign"))
	fmt.Println("Kill any one server and the rest carry on. Ctrl-C stops them all.")
	<-ctx.Done()
	return nil
}

func (f flags) processes(layout localcluster.Layout, url string) (processes []*localcluster.Process) {
	for i, node := range localcluster.Nodes {
		route := loopback(f.RoutePort + i)
		processes = append(processes, layout.Node(f.Bin, node, localcluster.Addresses{
			Client: loopback(f.Port + i), Route: route, Advertise: route,
			Peers: []string{loopback(f.RoutePort + (i+1)%3), loopback(f.RoutePort + (i+2)%3)},
		}))
	}
	for _, name := range localcluster.Pools {
		http := loopback(0)
		if name == keys.Service {
			http = f.HTTP
		}
		processes = append(processes, layout.Pool(f.Bin, name, string(name), "--nats", url, "--http", http))
	}
	return processes
}

func start(ctx context.Context, p *localcluster.Process) error {
	if err := p.Start(); err != nil {
		return err
	}
	for !p.Ready() && ctx.Err() == nil {
		select {
		case <-p.Ended():
			return fmt.Errorf("%s did not start:\n%s", p.Name, p.Output())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}
