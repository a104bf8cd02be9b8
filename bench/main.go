// Command bench measures Countersign, beside DBOS Go on PostgreSQL and at scale.
// It is a module of its own so that the peer is no dependency of the product.
// `make bench` builds the binaries that it runs. It needs Linux.
package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"countersign.example/countersign/internal/pool"
)

type flags struct {
	Bin string `default:"../bin" type:"existingdir" help:"The folder with Countersign's commands and nats-server."`

	Peer   peerCmd   `cmd:"" default:"withargs" help:"Run Countersign and DBOS in turn, and print medians and ratios."`
	Pools  poolsCmd  `cmd:"" help:"Time separate pools, three replicas, more workers and CAS conflicts."`
	Scale  scaleCmd  `cmd:"" help:"Compare a store of a million open reviews with a small one."`
	Settle settleCmd `cmd:"" help:"Time the settling of stale intents after a crash."`
	Doors  doorsCmd  `cmd:"" help:"Time the verbs through every door, on small and large actions."`
	Soak   soakCmd   `cmd:"" help:"Watch each pool's memory under steady load."`
}

func main() {
	var f flags
	command := kong.Parse(&f, kong.BindTo(pool.SignalContext(), (*context.Context)(nil)))
	defer func() {
		switch stop := recover().(type) {
		case nil:
		case failure:
			command.FatalIfErrorf(stop.error)
		default:
			panic(stop)
		}
	}()
	command.FatalIfErrorf(command.Run(&f))
}

// failure unwinds a scenario, whose deferred calls stop its processes. No figure survives an error.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func report(what, format string, args ...any) {
	fmt.Printf("%-58s "+format+"\n", append([]any{what}, args...)...)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func seconds(run func()) float64 {
	start := time.Now()
	run()
	return time.Since(start).Seconds()
}

func until(ctx context.Context, what string, holds func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			check(fmt.Errorf("gave up waiting until %s", what))
		}
	}
}
