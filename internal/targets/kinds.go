package targets

import (
	"cmp"
	"fmt"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/connectors/natscall"
	"countersign.example/countersign/connectors/postgres"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/connectors/smtp"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/verifiers"
	"countersign.example/countersign/verifiers/httpcheck"
	"countersign.example/countersign/verifiers/natscheck"
	"countersign.example/countersign/verifiers/pgmarker"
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
	if c.Postgres != nil {
		add("postgres", c.Postgres.Validate, func(_ Env, s *secret.Reader) (connectors.Connector, error) {
			return postgres.New(*c.Postgres, s, c.concurrency())
		})
	}
	if c.SMTP != nil {
		add("smtp", c.SMTP.Validate, func(_ Env, s *secret.Reader) (connectors.Connector, error) { return smtp.New(*c.SMTP, s) })
	}
	if c.NATS != nil {
		add("nats", c.NATS.Validate, func(env Env, _ *secret.Reader) (connectors.Connector, error) { return natscall.New(*c.NATS, env.NATS) })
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
	if v := c.Verify.NATS; v != nil {
		add("nats", v.Validate, func(env Env, _ *secret.Reader) (verifiers.Verifier, error) { return natscheck.New(*v, env.NATS) })
	}
	if v := c.markers(len(kinds) == 0); v != nil {
		add("postgres", v.Validate, func(_ Env, s *secret.Reader) (verifiers.Verifier, error) { return pgmarker.New(*v, s) })
	}
	return kinds
}

// markers is the database that the postgres verifier reads. What verify.postgres
// leaves out is the connector's, which is verified by its markers by default.
func (c Config) markers(byDefault bool) *postgres.Connection {
	given := c.Verify.Postgres
	switch {
	case c.Postgres == nil || given == nil && !byDefault:
		return given
	case given == nil:
		return &c.Postgres.Connection
	case given.URL == "":
		return &postgres.Connection{URL: c.Postgres.URL, Password: cmp.Or(given.Password, c.Postgres.Password), Markers: cmp.Or(given.Markers, c.Postgres.Markers)}
	}
	return &postgres.Connection{URL: given.URL, Password: given.Password, Markers: cmp.Or(given.Markers, c.Postgres.Markers)}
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
