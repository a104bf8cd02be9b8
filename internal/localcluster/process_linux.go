package localcluster

import "syscall"

// tiedToParent leaves no server behind when the parent is killed, and keeps a
// terminal's interrupt from the child, so that the parent can stop things in order.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
