package process

import (
	"os"
	"os/exec"
	"testing"
)

// Need skips a test that lacks something, except in CI, where it fails.
func Need(t testing.TB, what string, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s: %v", what, missing)
	} else if missing != nil {
		t.Skipf("this test needs %s", what)
	}
}

// Program is the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Need(t, name, err)
	return path
}
