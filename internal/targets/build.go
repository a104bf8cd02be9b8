package targets

import (
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/verifiers"
)

// Env is what a target takes from the process that hosts it.
type Env struct {
	// NATS carries the requests of the nats connector and verifier.
	NATS *nats.Conn
	// Dir is the folder that the config's relative paths start from.
	Dir string
	// Connector and Verifier replace those of the config. The host closes them.
	Connector connectors.Connector
	Verifier  verifiers.Verifier
}

// Build checks the config and reads its secrets. It makes no connection, so a
// target that is down does not stop a process from starting.
func Build(name string, config Config, env Env) (*Target, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	t := &Target{
		Terms:       config.Terms(name),
		Timeout:     config.Timeout.Or(DefaultTimeout),
		Concurrency: config.concurrency(),
		secrets:     &secret.Reader{Dir: env.Dir},
	}
	if config.Rate > 0 {
		t.limiter = rate.NewLimiter(rate.Limit(config.Rate), 1)
	}
	var err error
	if t.connector, err = open(t, env.Connector, config.connectorKinds(), env); err != nil {
		return nil, err
	}
	if t.verifier, err = open(t, env.Verifier, config.verifierKinds(), env); err != nil {
		t.Close()
		return nil, invalid.At(err, "verify")
	}
	if addressed, ok := t.connector.(connectors.Addresser); ok {
		t.Terms.Digest = events.Sum([]byte(addressed.Address()))
	}
	return t, nil
}

func open[T comparable](t *Target, override T, kinds []kind[T], env Env) (T, error) {
	var none T
	if override != none || len(kinds) == 0 {
		return override, nil
	}
	part, err := kinds[0].open(env, t.secrets)
	if err != nil {
		return none, invalid.At(err, kinds[0].key)
	}
	if closer, ok := any(part).(interface{ Close() }); ok {
		t.closers = append(t.closers, closer.Close)
	}
	return part, nil
}
