// Command custom runs Countersign with a connector and a verifier of its own.
//
//	go run ./examples/custom -config examples/custom/countersign.yaml -dir data -outbox outbox
//	countersign propose payment --id payment/77 --action '{"payee":"Ada","amount":4200}' --dir data --as agent
//	countersign approve payment/77 --version 1 --dir data --as reviewer1
//	countersign await payment/77 --dir data --as agent
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/host"
	"countersign.example/countersign/verifiers"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "custom:", err)
		os.Exit(1)
	}
}

func run() error {
	options := host.Options{Ready: func(a host.Address) { fmt.Println("ready at", a.HTTP) }}
	flag.StringVar(&options.Config, "config", "countersign.yaml", "the config file")
	flag.StringVar(&options.Dir, "dir", "data", "the data folder")
	folder := flag.String("outbox", "outbox", "the folder that takes the payment orders")
	flag.Parse()
	if err := os.MkdirAll(*folder, 0o700); err != nil {
		return err
	}
	newOutbox(*folder).plugInto(&options)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return host.Run(ctx, options)
}

func (o *outbox) plugInto(options *host.Options) {
	payments := host.TargetOf("acme", "billing", "payment")
	options.Connectors = map[host.Target]connectors.Connector{payments: o}
	options.Verifiers = map[host.Target]verifiers.Verifier{payments: o}
}
