package targets

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/connectors/natscall"
	"countersign.example/countersign/connectors/postgres"
	"countersign.example/countersign/connectors/smtp"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/verifiers/httpcheck"
)

// Defaults for what a config leaves out. There is no default dedupe window:
// a resend is safe only where someone who knows the target says so.
const (
	DefaultTimeout     = 30 * time.Second
	DefaultConcurrency = 128
	DefaultLag         = 2 * time.Second
	DefaultMaxAttempts = 5
	DefaultBackoff     = 500 * time.Millisecond
	// DefaultSessions is the concurrency of postgres and smtp targets, where each call
	// holds one of the server's few sessions (100 on a stock PostgreSQL).
	DefaultSessions = 16
)

// maxAttempts keeps a backoff that doubles within the range of a duration.
const maxAttempts = 20

// Config is one entry of a project's targets. It has at most one connector and one verifier.
type Config struct {
	// Timeout bounds one call, and one verification with all its pages.
	Timeout events.Duration `yaml:"timeout"`
	// Concurrency bounds the calls in flight from one process.
	Concurrency int `yaml:"concurrency"`
	// Rate bounds the calls a second from one process; zero means no limit.
	Rate float64 `yaml:"rate"`
	// DedupeWindow is how long the target ignores a repeat of an effect ID.
	DedupeWindow events.Duration `yaml:"dedupe_window"`
	// Lag is how long an effect may take to show in the target's lookup.
	Lag         *events.Duration `yaml:"lag"`
	MaxAttempts int              `yaml:"max_attempts"`
	Backoff     events.Duration  `yaml:"backoff"`

	HTTP     *httpcall.Config `yaml:"http"`
	Postgres *postgres.Config `yaml:"postgres"`
	SMTP     *smtp.Config     `yaml:"smtp"`
	NATS     *natscall.Config `yaml:"nats"`

	Verify Verify `yaml:"verify"`
}

// Verify chooses a target's verifier.
type Verify struct {
	HTTP     *httpcheck.Config    `yaml:"http"`
	Postgres *postgres.Connection `yaml:"postgres"`
	NATS     *natscall.Config     `yaml:"nats"`
}

// HasConnector reports whether the config says how to call the target.
func (c Config) HasConnector() bool { return len(c.connectorKinds()) > 0 }

// HasVerifier reports whether the config says how to ask the target.
func (c Config) HasVerifier() bool { return len(c.verifierKinds()) > 0 }

// Validate checks the config. It reads no secret and makes no connection.
func (c Config) Validate() error {
	return cmp.Or(c.validateLimits(), validateKinds(c.connectorKinds(), "connector"),
		invalid.At(validateKinds(c.verifierKinds(), "verifier"), "verify"))
}

func (c Config) validateLimits() error {
	switch {
	case c.Concurrency < 0:
		return invalid.At(errors.New("must be 1 or more"), "concurrency")
	case c.Rate < 0 || math.IsNaN(c.Rate) || math.IsInf(c.Rate, 0):
		return invalid.At(errors.New("write the calls a second, such as 25 or 0.5"), "rate")
	case c.MaxAttempts < 0 || c.MaxAttempts > maxAttempts:
		return invalid.At(fmt.Errorf("must be from 1 to %d", maxAttempts), "max_attempts")
	case c.Backoff.Std() > time.Hour:
		return invalid.At(errors.New("must be at most 1h, since it doubles with each attempt"), "backoff")
	case c.SMTP != nil && c.DedupeWindow != 0:
		return invalid.At(errors.New("mail servers deliver a repeated mail again; remove the window"), "dedupe_window")
	}
	return nil
}

func (c Config) concurrency() int {
	if c.Postgres != nil || c.SMTP != nil {
		return cmp.Or(c.Concurrency, DefaultSessions)
	}
	return cmp.Or(c.Concurrency, DefaultConcurrency)
}

// Terms are what an intent records of the target, but for its digest.
func (c Config) Terms(name string) events.TargetTerms {
	lag := events.Duration(DefaultLag)
	if c.Lag != nil {
		lag = *c.Lag
	}
	return events.TargetTerms{
		Name: name, DedupeWindow: c.DedupeWindow, Lag: lag,
		MaxAttempts: cmp.Or(c.MaxAttempts, DefaultMaxAttempts), Backoff: events.Duration(c.Backoff.Or(DefaultBackoff)),
	}
}
