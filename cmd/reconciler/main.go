// Command reconciler asks targets about attempts in doubt, and keeps the timers.
package main

import (
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/pool"
)

func main() {
	pool.Main(host.Reconciler, "Asks targets about attempts in doubt, and keeps the timers.")
}
