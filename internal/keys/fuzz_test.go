package keys

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzLoad(f *testing.F) {
	folder := filepath.Join(f.TempDir(), "keys")
	if _, err := Init(folder); err != nil {
		f.Fatal(err)
	}
	paths := []string{PublicFile(folder), filepath.Join(folder, Review.file())}
	public, _ := os.ReadFile(paths[0])
	seed, _ := os.ReadFile(paths[1])
	f.Add(public, seed)
	f.Add([]byte(`{"roots":[]}`), seed)
	f.Fuzz(func(t *testing.T, public, seed []byte) {
		for i, content := range [][]byte{public, seed} {
			if err := os.WriteFile(paths[i], content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if set, err := Load(folder, Review); err == nil && (len(set.Roots()) == 0 || set.Signer("review").ID != set.Public("review")) {
			t.Fatal("it loaded a set with no root, or whose seed is not its public key's")
		}
	})
}
