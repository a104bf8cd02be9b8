//go:build chaos

package host

import (
	"os"
	"time"
)

// skew sets this process's clock apart from the others' for test/chaos. A Go
// program reads the clock without libc, so it cannot be done from outside.
var skew, _ = time.ParseDuration(os.Getenv("COUNTERSIGN_CHAOS_SKEW"))

func now() time.Time { return time.Now().Add(skew) }
