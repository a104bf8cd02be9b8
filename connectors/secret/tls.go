package secret

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"countersign.example/countersign/internal/invalid"
)

// TLS names PEM files. The zero value trusts the system's authorities.
// The server's certificate is always checked.
type TLS struct {
	// CA replaces the system's authorities.
	CA string `yaml:"ca"`
	// Cert and Key are a client certificate.
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// Validate checks the settings without reading the files.
func (t TLS) Validate() error {
	if (t.Cert == "") != (t.Key == "") {
		return errors.New("a client certificate needs both cert and key")
	}
	return nil
}

// TLS loads the files.
func (r *Reader) TLS(t TLS) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		pem, err := os.ReadFile(r.path(t.CA))
		if err != nil {
			return nil, invalid.At(err, "ca")
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, invalid.At(fmt.Errorf("%s holds no certificate in PEM form", r.path(t.CA)), "ca")
		}
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(r.path(t.Cert), r.path(t.Key))
		if err != nil {
			return nil, invalid.At(err, "cert")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
