package keys_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/keys"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInitWritesPrivateKeysOnce(t *testing.T) {
	folder := t.TempDir()
	made := must(keys.Init(folder))
	for _, name := range keys.All() {
		if mode := must(os.Stat(filepath.Join(folder, string(name)+".nk"))).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", name, mode)
		}
	}
	if _, err := keys.Init(folder); err == nil {
		t.Error("a second Init succeeded")
	}
	worker := must(keys.Load(folder, keys.Ledger))
	if worker.Signer(events.LedgerKey).ID != made.Public(events.LedgerKey) || worker.Roots()[0] != made.Public(events.ReviewKey) {
		t.Error("the keys changed")
	}
	if _, err := worker.Pair(keys.Admin); err == nil || worker.Signer(events.ReviewKey) != nil {
		t.Error("a role holds a key that it did not ask for")
	}
	if _, err := keys.Load(t.TempDir()); !errors.Is(err, keys.ErrNoKeys) {
		t.Errorf("an empty folder gave %v", err)
	}
}

func TestLoadRefusesABadLedgerKey(t *testing.T) {
	// The issuer's seed has another prefix, which must not disguise it.
	sameAs := func(name keys.Name) func(*keys.Set, string) error {
		return func(set *keys.Set, path string) error {
			_, raw, _ := nkeys.DecodeSeed(must(must(set.Pair(name)).Seed()))
			return os.WriteFile(path, must(nkeys.EncodeSeed(nkeys.PrefixByteUser, raw)), 0o600)
		}
	}
	for want, spoil := range map[string]func(*keys.Set, string) error{
		"review and ledger keys share a seed": sameAs(keys.Review),
		"ledger and issuer keys share a seed": sameAs(keys.Issuer),
		"chmod 600":                           func(_ *keys.Set, path string) error { return os.Chmod(path, 0o640) },
		"needs a key":                         func(_ *keys.Set, path string) error { return os.Remove(path) },
		"holds no nkey seed":                  func(_ *keys.Set, path string) error { return os.WriteFile(path, []byte("x"), 0o600) },
		"is not the key that public.json lists": func(_ *keys.Set, path string) error {
			return os.WriteFile(path, must(must(nkeys.CreateUser()).Seed()), 0o600)
		},
	} {
		folder := t.TempDir()
		if err := spoil(must(keys.Init(folder)), filepath.Join(folder, "ledger.nk")); err != nil {
			t.Fatal(err)
		}
		if _, err := keys.Load(folder, keys.Ledger); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDigestDependsOnKeyScopePurposeAndText(t *testing.T) {
	folder, scope := t.TempDir(), events.Scope{Tenant: "a", Project: "b"}
	set := must(keys.Init(folder))
	digest := set.Digest(scope, "id", "x")
	if again := must(keys.Load(folder, keys.Index)).Digest(scope, "id", "x"); again != digest || len(digest) != 32 {
		t.Errorf("got %s, then %s", digest, again)
	}
	for i, other := range []string{
		must(keys.Generate()).Digest(scope, "id", "x"), set.Digest(events.Scope{Tenant: "c", Project: "b"}, "id", "x"),
		set.Digest(scope, "subject", "x"), set.Digest(scope, "id", "y"),
	} {
		if other == digest {
			t.Errorf("variation %d gave the same digest", i)
		}
	}
}
