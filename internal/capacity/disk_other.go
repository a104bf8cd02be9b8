//go:build !(linux || darwin || freebsd)

package capacity

import "math"

// freeDisk leaves the server's own limit as the only bound.
func freeDisk(string) int64 { return math.MaxInt64 }
