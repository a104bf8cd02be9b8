// Command review-service authenticates callers and answers their commands.
package main

import (
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/pool"
)

func main() { pool.Main(host.Service, "Authenticates callers and answers their commands.") }
