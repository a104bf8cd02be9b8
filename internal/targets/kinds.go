package targets

import (
	"fmt"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/verifiers"
	"countersign.example/countersign/verifiers/httpcheck"
)

// kind is a built-in connector or verifier that a config has chosen.
type kind[T any] struct {
	key      string
	validate func() error
	open     func(Env, *secret.Reader) (T, error)
}

func (c Config) connectorKinds() (kinds []kind[connectors.Connector]) {
	add := func(key string, validate func() error, open func(Env, *secret.Reader) (connectors.Connector, error)) {
		kinds = append(kinds, kind[connectors.Connector]{key, validate, open})
	}
	if c.HTTP != nil {
		add("http", c.HTTP.Validate, func(_ Env, s *secret.Reader) (connectors.Connector, error) { return httpcall.New(*c.HTTP, s) })
	}
	return kinds
}

func (c Config) verifierKinds() (kinds []kind[verifiers.Verifier]) {
	add := func(key string, validate func() error, open func(Env, *secret.Reader) (verifiers.Verifier, error)) {
		kinds = append(kinds, kind[verifiers.Verifier]{key, validate, open})
	}
	if v := c.Verify.HTTP; v != nil {
		add("http", v.Validate, func(_ Env, s *secret.Reader) (verifiers.Verifier, error) { return httpcheck.New(*v, s) })
	}
	return kinds
}

func validateKinds[T any](kinds []kind[T], what string) error {
	switch len(kinds) {
	case 0:
		return nil
	case 1:
		return invalid.At(kinds[0].validate(), kinds[0].key)
	}
	return invalid.At(fmt.Errorf("a target has one %s; remove %s or %s", what, kinds[0].key, kinds[1].key), kinds[1].key)
}
