// Command countersign is the CLI. Its serve command runs every role.
package main

import (
	"os"

	"countersign.example/countersign/internal/cli"
	"countersign.example/countersign/internal/pool"
)

func main() {
	pool.Tune()
	os.Exit(cli.Main(pool.SignalContext(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
