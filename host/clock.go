//go:build !chaos

package host

import "time"

// now is the roles' clock. Nothing in a release build can move it.
var now = time.Now
