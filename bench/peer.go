package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/internal/bench"
)

const (
	actionBytes = 500
	manyCallers = 256
)

// slowDisk makes every fsync of a command and its children take 2 ms longer.
var slowDisk = strings.Fields("strace -f --seccomp-bpf -o /dev/null -e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=2000")

type peerCmd struct {
	Rounds int `default:"5" help:"How many times each side runs."`
}

func (c *peerCmd) Run(ctx context.Context, f *flags) error {
	fmt.Printf("%-58s %12s %9s %7s\n", fmt.Sprintf("medians of %d rounds", c.Rounds), "Countersign", "DBOS", "ratio")
	perSecond := func(r bench.Result) float64 { return r.PerSecond }
	for _, wrapper := range [][]string{nil, slowDisk} {
		func() {
			pg := startPostgres(ctx, wrapper)
			defer pg.stop()
			best := bestSetting(ctx, pg)
			peer := func() bench.Result { return runPeer(ctx, pg, best, 5000) }
			ours := func(callers, operations, tenants int) func() bench.Result {
				return func() bench.Result { return runOurs(ctx, f.Bin, wrapper, callers, operations, tenants) }
			}
			if wrapper != nil {
				c.compare("operations a second, 256 callers, 2 ms fsync", perSecond, ours(manyCallers, 10000, 1), peer)
				return
			}
			c.compare("operations a second, 256 callers", perSecond, ours(manyCallers, 30000, 1), peer)
			c.compare("operations a second, 256 callers over 100 tenants", perSecond, ours(manyCallers, 20000, 100), peer)
			c.compare("median latency in ms, one caller", func(r bench.Result) float64 { return r.P50 }, ours(1, 2000, 1),
				func() bench.Result { return runPeer(ctx, pg, peerSetting{1, best.connections}, 500) })
		}()
	}
	return nil
}

// compare runs the two sides in turn, so that a change in the machine's mood touches both.
func (c *peerCmd) compare(what string, figure func(bench.Result) float64, ours, peer func() bench.Result) {
	var a, b []float64
	for range c.Rounds {
		a, b = append(a, figure(rested(ours))), append(b, figure(rested(peer)))
	}
	report(what, "%12.2f %9.2f %6.2fx   (%.4g to %.4g, and %.4g to %.4g)",
		median(a), median(b), median(a)/median(b), slices.Min(a), slices.Max(a), slices.Min(b), slices.Max(b))
}

// rested keeps one side from paying for the writes and deletions that the other left behind.
func rested(run func() bench.Result) bench.Result {
	syscall.Sync()
	time.Sleep(2 * time.Second)
	return run()
}

func bestSetting(ctx context.Context, pg *postgres) (best peerSetting) {
	most := 0.0
	for _, setting := range []peerSetting{{8, 8}, {32, 8}, {32, 20}, {64, 20}, {64, 64}, {256, 20}, {256, 64}} {
		if rate := runPeer(ctx, pg, setting, 1000).PerSecond; rate > most {
			best, most = setting, rate
		}
	}
	fmt.Printf("  (DBOS is at its best with %d callers and %d connections)\n", best.callers, best.connections)
	return best
}

func runOurs(ctx context.Context, bin string, wrapper []string, callers, operations, tenants int) (result bench.Result) {
	argv := slices.Concat(wrapper, []string{
		filepath.Join(bin, "countersign"), "bench", "--json",
		"--callers", strconv.Itoa(callers), "--operations", strconv.Itoa(operations), "--tenants", strconv.Itoa(tenants),
	})
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...) //nolint:gosec // It is the binary under test.
	cmd.Stderr = os.Stderr
	check(json.Unmarshal(must(cmd.Output()), &result))
	return result
}
