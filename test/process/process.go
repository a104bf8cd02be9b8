// Package process builds the real binaries for a test package and runs them.
package process

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Main builds the packages, sets dir to the folder of their binaries, and runs the tests.
func Main(m *testing.M, dir *string, packages ...string) {
	var err error
	if *dir, err = os.MkdirTemp("", "countersign-bin-"); err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(*dir) //nolint:errcheck // It is a temporary folder.
	Build(*dir, packages...)
	m.Run()
}

// Build puts binaries in a folder. The arguments are those of `go build`.
func Build(dir string, args ...string) {
	args = append([]string{"build", "-ldflags=-s -w", "-o", dir + "/"}, args...)
	if out, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput(); err != nil { //nolint:gosec // The test names the packages.
		log.Panicf("%v: %s", err, out)
	}
}

// Eventually waits for a condition, for at most a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Process is a running binary whose output is kept.
type Process struct {
	*exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs a binary in a folder until the test ends, and shows its output if the test fails.
func Start(t testing.TB, dir, binary string, args ...string) *Process {
	t.Helper()
	p := &Process{Cmd: exec.CommandContext(context.Background(), binary, args...)} //nolint:gosec // The test built it.
	p.Dir, p.Stdout, p.Stderr = dir, p, p
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", p.Cmd, p)
		}
	})
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// String is all that the process has printed so far.
func (p *Process) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Kill sends SIGKILL and waits. It is safe on a process that has ended.
func (p *Process) Kill() { _, _ = p.Process.Kill(), p.Wait() }

// Terminate sends SIGTERM and requires a clean exit.
func (p *Process) Terminate() error {
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	if err := p.Wait(); err != nil {
		return fmt.Errorf("%s: %w", p.Path, err)
	}
	return nil
}
