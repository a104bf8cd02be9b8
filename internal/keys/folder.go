package keys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nkeys"

	"countersign.example/countersign/internal/private"
)

const publicFile = "public.json"

// ErrNoKeys means that a folder holds no set of keys.
var ErrNoKeys = errors.New("no keys")

// Folder is where a data folder keeps its keys.
func Folder(dataDir string) string { return filepath.Join(dataDir, "keys") }

func (n Name) file() string { return string(n) + ".nk" }

// Init makes a new set in the folder. It never replaces a key, since a log
// cannot be read without the keys that wrote it.
func Init(folder string) (*Set, error) {
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty, and keys are never overwritten; name a new folder", folder)
	}
	s, err := Generate()
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	if files[publicFile], err = s.public.encode(); err != nil {
		return nil, err
	}
	for name, seed := range s.seeds {
		files[name.file()] = fmt.Appendf(nil, "%s\n", seed)
	}
	return s, private.WriteFolder(folder, files)
}

func (p public) encode() ([]byte, error) {
	return json.Marshal(p, json.Deterministic(true), jsontext.WithIndent("  "))
}

func readPublicFile(path string) (pub public, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return pub, fmt.Errorf("%w: %s is missing; copy it from the deployment's key folder, or start a new deployment with `countersign keys init`", ErrNoKeys, path)
	}
	if err == nil {
		err = json.Unmarshal(data, &pub)
	}
	if err != nil {
		return pub, fmt.Errorf("%s: %w", path, err)
	}
	return pub, nil
}

// Load reads the public keys and the named seeds.
func Load(folder string, names ...Name) (*Set, error) {
	pub, err := readPublicFile(PublicFile(folder))
	if err != nil {
		return nil, err
	}
	seeds := map[Name][]byte{}
	for _, name := range names {
		if seeds[name], err = readSeed(filepath.Join(folder, pub.fileOf(name))); err != nil {
			return nil, err
		}
	}
	s, err := newSet(pub, seeds)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	return s, nil
}

func readSeed(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("this role needs a key: %w", err)
	}
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return nil, fmt.Errorf("others can read the key %s; run: chmod 600 %s", path, path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pair, err := nkeys.ParseDecoratedNKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s holds no nkey seed; restore it from your backup", path)
	}
	return pair.Seed()
}
