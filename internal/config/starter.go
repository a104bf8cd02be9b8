package config

import _ "embed"

// Starter is the config that a first `countersign serve` writes.
//
//go:embed starter.yaml
var Starter []byte
