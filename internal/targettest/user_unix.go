//go:build unix

package targettest

import (
	"os"
	"os/exec"
	"syscall"
)

// Unprivileged hands a command and its files to the user nobody, because PostgreSQL will not run as root.
func Unprivileged(cmd *exec.Cmd, paths ...string) error {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	for _, path := range paths {
		if err := os.Chown(path, nobody, nobody); err != nil {
			return err
		}
	}
	return nil
}
