// Package roomy spares short-lived goroutines the cost of growing their stacks.
package roomy

// stackBytes makes the runtime settle on a 32 KiB stack, which holds a command or an attempt.
const stackBytes = 20 << 10

// Stack grows the calling goroutine's stack in one step, while there is little on
// it to copy. Otherwise it doubles several times, each time deep in a call.
//
//go:noinline
func Stack() {
	var frame [stackBytes]byte
	use(&frame)
}

//go:noinline
func use(*[stackBytes]byte) {}
