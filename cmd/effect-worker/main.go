// Command effect-worker calls the targets of approved operations.
package main

import (
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/pool"
)

func main() { pool.Main(host.Worker, "Calls the targets of approved operations.") }
