// Package secret reads a target's credentials from the environment or from
// files, so that a config names them and never holds them. No error repeats a value.
package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Ref says where a secret is. Exactly one member is set.
type Ref struct {
	Env  string `yaml:"env"`
	File string `yaml:"file"`
}

// Validate checks the reference without reading the secret.
func (r Ref) Validate() error {
	if (r.Env == "") == (r.File == "") {
		return errors.New("say where the secret is, with either {env: NAME} or {file: PATH}")
	}
	return nil
}

// Reader reads the secrets of one target and remembers them, so that a target
// which echoes one cannot get it stored. Once reading is over it is safe for concurrent use.
type Reader struct {
	// Dir is the folder that relative paths start from.
	Dir   string
	known []string
}

// Read gives the secret without the line break or byte-order mark that an editor adds.
func (r *Reader) Read(ref Ref) (string, error) {
	value, source := os.Getenv(ref.Env), "the environment variable "+ref.Env
	if ref.File != "" {
		data, err := os.ReadFile(r.path(ref.File))
		if err != nil {
			return "", fmt.Errorf("cannot read the secret: %w", err)
		}
		value, source = string(data), "the file "+r.path(ref.File)
	}
	value = strings.TrimRight(strings.TrimPrefix(value, "\ufeff"), "\r\n")
	switch {
	case value == "":
		return "", fmt.Errorf("%s is empty or not set; put the secret there", source)
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", fmt.Errorf("%s has several lines or a control character; it must hold only the secret", source)
	}
	r.Remember(value)
	return value, nil
}

// Remember adds another form of a secret, such as its base64 encoding.
func (r *Reader) Remember(value string) {
	// A shorter value would match ordinary IDs by chance.
	const shortest = 6
	if len(value) >= shortest {
		r.known = append(r.known, value)
	}
}

// AppearsIn reports whether text holds a secret that was read.
func (r *Reader) AppearsIn(text string) bool {
	return slices.ContainsFunc(r.known, func(value string) bool { return strings.Contains(text, value) })
}

func (r *Reader) path(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(r.Dir, file)
}
