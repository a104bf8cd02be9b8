// Package deploy carries the deployment files into the binary, so that the
// embedded server runs the very configuration that is shipped.
package deploy

import "embed"

// NATS holds nats/server.conf, nats/cluster.conf and nats/accounts.conf.
//
//go:embed nats/server.conf nats/cluster.conf nats/accounts.conf
var NATS embed.FS
