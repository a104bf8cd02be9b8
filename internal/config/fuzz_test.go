package config

import "testing"

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"20GB", "512MiB", "1,5GB", "16EB", "-1GB"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if size := new(Size); size.UnmarshalText(text) == nil && *size < minSize {
			t.Fatalf("it gave %d", *size)
		}
	})
}
