package client

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"countersign.example/countersign/events"
)

func FuzzReadCredentials(f *testing.F) {
	made, _ := NewCredentials(events.Scope{Tenant: "acme", Project: "billing"}, "agent")
	seed, _ := made.Encode()
	f.Add(seed)
	f.Add(seed[:len(seed)-4])
	path := filepath.Join(f.TempDir(), "agent.nk")
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := ReadCredentials(path); err == nil && (c.PublicKey == "" || strings.Count(c.Subject("get"), ".") != 5) {
			t.Fatalf("it gave %+v", c.Caller)
		}
	})
}
