//go:build !unix

package targettest

import "os/exec"

func unprivileged(*exec.Cmd, ...string) error { return nil }
