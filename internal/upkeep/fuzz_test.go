package upkeep

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzAManifestStaysInItsFolder(f *testing.F) {
	folder := f.TempDir()
	if err := os.WriteFile(SavedLog{Tenant: "acme"}.path(folder), nil, 0o600); err != nil {
		f.Fatal(err)
	}
	const empty = `"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","stream":{"config":{}}`
	f.Add([]byte(`{"format":1,"logs":[{"tenant":"acme",` + empty + `}]}`))
	f.Add([]byte(`{"format":1,"logs":[{"tenant":"x/../acme",` + empty + `}]}`))
	f.Fuzz(func(t *testing.T, manifest []byte) {
		if err := os.WriteFile(filepath.Join(folder, manifestFile), manifest, 0o600); err != nil {
			t.Fatal(err)
		}
		m, err := readManifest(folder, "")
		for _, saved := range m.Logs {
			if err == nil && saved.Tenant != "acme" {
				t.Fatalf("it names tenant %q", saved.Tenant)
			}
		}
	})
}
