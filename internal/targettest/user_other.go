//go:build !unix

package targettest

import "os/exec"

// Unprivileged has nothing to do where there is no root user.
func Unprivileged(*exec.Cmd, ...string) error { return nil }
