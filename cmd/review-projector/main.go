// Command review-projector folds the log into KV and announces each transition.
package main

import (
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/pool"
)

func main() { pool.Main(host.Projector, "Folds the log into KV and announces each transition.") }
