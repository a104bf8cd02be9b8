//go:build linux || darwin || freebsd

package capacity

import (
	"math"
	"syscall"
)

func freeDisk(folder string) int64 {
	var fs syscall.Statfs_t
	if syscall.Statfs(folder, &fs) != nil {
		return math.MaxInt64
	}
	return int64(fs.Bavail) * int64(fs.Bsize) //nolint:gosec,unconvert // The fields' types differ by system.
}
