//go:build unix && !race

// Package chaos_test runs the real binaries on the cluster of deploy/nats and
// breaks them. Kills are placed from outside, by a proxy between each process and
// the servers. Package check judges every run. `make chaos` runs it at full size.
//
// The race detector would see only the harness, so its pass leaves this package out.
package chaos_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"countersign.example/countersign/test/process"
)

var (
	full  = flag.Bool("full", false, "run at the size of `make chaos`")
	seed  = flag.Uint64("seed", 1, "the seed of the workload and the faults; 0 takes one from the clock")
	trace = flag.Bool("faults", false, "log each fault with its times, to read beside the logs of the processes")

	// bin holds the release binaries.
	bin string
	// skewedBin builds the pools whose clocks can be set apart.
	skewedBin = sync.OnceValue(func() string {
		dir := filepath.Join(bin, "skewed")
		process.Build(dir, "-tags=chaos", "../../cmd/effect-worker", "../../cmd/reconciler", "../../cmd/review-service")
		return dir
	})
)

func TestMain(m *testing.M) {
	if flag.Parse(); *seed == 0 {
		*seed = uint64(time.Now().UnixNano())
	}
	_ = flag.Set("test.parallel", "6") // The tests mostly wait: for elections, and for leases to lapse.
	process.Main(m, &bin, "../../cmd/...", "github.com/nats-io/nats-server/v2")
}

// size chooses between the short run and the full one.
func size[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// patience bounds every wait. It outlasts several elections on a busy machine.
const patience = 90 * time.Second

// until waits for a condition, and gives up early if the test has failed.
func (c *cluster) until(what string, holds func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := 2 * time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Errorf("timed out waiting until %s", what)
		}
		if c.t.Failed() {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func together(tasks ...func()) {
	var group sync.WaitGroup
	for _, task := range tasks {
		group.Go(task)
	}
	group.Wait()
}

const skewVariable = "COUNTERSIGN_CHAOS_SKEW"

func skewBy(d time.Duration) []string { return []string{fmt.Sprintf("%s=%s", skewVariable, d)} }

func TestReleaseBuildsHoldNoHook(t *testing.T) {
	holdsHook := func(path string) bool { return bytes.Contains(must(os.ReadFile(path)), []byte("COUNTERSIGN_CHAOS")) }
	for _, command := range must(os.ReadDir("../../cmd")) {
		if holdsHook(filepath.Join(bin, command.Name())) {
			t.Errorf("the release build of %s reads a chaos variable", command.Name())
		}
	}
	if !holdsHook(filepath.Join(skewedBin(), "effect-worker")) {
		t.Error("the search does not find the hook where there is one")
	}
}
