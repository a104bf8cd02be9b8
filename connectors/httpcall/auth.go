package httpcall

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/invalid"
)

// Auth says which credentials a request carries.
type Auth struct {
	Bearer *secret.Ref `yaml:"bearer"`
	Basic  *Basic      `yaml:"basic"`
	// Headers are sent with a secret as their whole value.
	Headers map[string]secret.Ref `yaml:"headers"`
}

// Basic is HTTP basic authentication.
type Basic struct {
	User     string     `yaml:"user"`
	Password secret.Ref `yaml:"password"`
}

func (a Auth) validate() error {
	var err error
	switch {
	case a.Bearer != nil && a.Basic != nil:
		return errors.New("choose one of bearer and basic")
	case a.Bearer != nil:
		err = invalid.At(a.Bearer.Validate(), "bearer")
	case a.Basic != nil:
		err = invalid.At(a.Basic.Password.Validate(), "basic", "password")
	}
	for _, name := range slices.Sorted(maps.Keys(a.Headers)) {
		err = cmp.Or(err, invalid.At(cmp.Or(checkHeaderName(name), a.Headers[name].Validate()), "headers", name))
	}
	return err
}

func (a Auth) read(secrets *secret.Reader) (http.Header, error) {
	header := http.Header{}
	for name, ref := range a.Headers {
		value, err := secrets.Read(ref)
		if err != nil {
			return nil, invalid.At(err, "headers", name)
		}
		header.Set(name, value)
	}
	if a.Bearer != nil {
		token, err := secrets.Read(*a.Bearer)
		header.Set("Authorization", "Bearer "+token)
		return header, invalid.At(err, "bearer")
	}
	if a.Basic != nil {
		password, err := secrets.Read(a.Basic.Password)
		pair := base64.StdEncoding.EncodeToString([]byte(a.Basic.User + ":" + password))
		secrets.Remember(pair)
		header.Set("Authorization", "Basic "+pair)
		return header, invalid.At(err, "basic", "password")
	}
	return header, nil
}

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func checkHeaderName(name string) error {
	if !headerName.MatchString(name) {
		return fmt.Errorf("%q is not the name of a header; use letters, digits and hyphens", name)
	}
	switch http.CanonicalHeaderKey(name) {
	case "Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Accept-Encoding":
		return fmt.Errorf("the header %s belongs to the connection; remove it", name)
	}
	return nil
}
