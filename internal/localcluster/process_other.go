//go:build !linux

package localcluster

import "syscall"

func tiedToParent() *syscall.SysProcAttr { return nil }
