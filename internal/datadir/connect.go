package datadir

import (
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

// Connect opens a client with a principal's credentials from the folder.
func Connect(url, dir string, scope events.Scope, name string, options ...nats.Option) (*client.Client, error) {
	credentials, err := client.ReadCredentials(CredentialsFile(dir, scope, name))
	if err != nil {
		return nil, err
	}
	return client.Connect(url, credentials, options...)
}
