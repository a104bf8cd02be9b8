package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/httpapi"
	"countersign.example/countersign/internal/inbox"
	"countersign.example/countersign/internal/service"
)

// drainTimeout outlasts the longest command, so that one in flight at shutdown gets its answer.
const drainTimeout = 35 * time.Second

// webURL is where browsers reach the inbox.
func (h *host) webURL() string { return cmp.Or(h.config.Web.URL, h.httpURL) }

// openDoors puts the HTTP API and the inbox in front of the service. Call it before the
// service runs: the service then stops first and ends the long waits, and the store stops last.
func (h *host) openDoors(parts *stack, s *service.Service) error {
	oidc, err := h.identityProvider()
	if err != nil {
		return err
	}
	pages, err := inbox.Handler(inbox.Options{Service: s, URL: h.webURL(), Session: h.config.Web.Session.Std(), OIDC: oidc, Log: h.Log})
	if err != nil {
		return err
	}
	doors := http.NewServeMux()
	doors.Handle("/", pages)
	httpapi.Register(doors, s)
	h.doors.Store(doors)
	parts.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if err := h.server.Shutdown(ctx); err != nil {
			h.Log.Warn("stopping with HTTP requests unanswered", "error", err)
		}
	})
	return nil
}

func (h *host) serveDoors(w http.ResponseWriter, r *http.Request) {
	if doors := h.doors.Load(); doors != nil {
		doors.ServeHTTP(w, r)
	} else {
		httpapi.Starting(w, r)
	}
}

func (h *host) identityProvider() (*inbox.OIDC, error) {
	c := h.config.Web.OIDC
	if c == nil {
		return nil, nil
	}
	provider := &inbox.OIDC{
		Issuer: c.Issuer, ClientID: c.ClientID, Scopes: c.Scopes, GroupsClaim: c.GroupsClaim, RolesFor: c.RolesFor.Std(), Grants: h.grants,
	}
	if c.ClientSecret != nil {
		var err error
		if provider.ClientSecret, err = (&secret.Reader{Dir: filepath.Dir(h.Config)}).Read(*c.ClientSecret); err != nil {
			return nil, fmt.Errorf("%s: web.oidc.client_secret: %w", h.Config, err)
		}
	}
	return provider, nil
}

// grants includes the projects that map no group, where a person may still hold roles from a mapping that was removed.
func (h *host) grants(groups []string) []inbox.Grant {
	c := h.current.Load()
	var grants []inbox.Grant
	for _, scope := range c.Scopes() {
		project, _ := c.Project(scope)
		grants = append(grants, inbox.Grant{Scope: scope, Roles: project.RolesOf(groups)})
	}
	return grants
}

// certificateRest is how long a certificate is served before its files are read again.
const certificateRest = time.Second

// serverTLS is nil without web.tls. A renewed certificate is taken up without a
// restart, and the last good one stays while the files are half written.
func (h *host) serverTLS() (*tls.Config, error) {
	files := h.config.Web.TLS
	if files == nil || !h.runs(Service) {
		return nil, nil
	}
	load := func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(h.config.Resolve(files.Cert), h.config.Resolve(files.Key))
		return &pair, err
	}
	current, err := load()
	if err != nil {
		return nil, fmt.Errorf("%s: web.tls needs a PEM certificate and its key: %w", h.Config, err)
	}
	var mu sync.Mutex
	readAt := time.Now()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) >= certificateRest {
			readAt = time.Now()
			if renewed, err := load(); err != nil {
				h.Log.Warn("web.tls cannot be read again; the last good certificate stays in use", "error", err)
			} else {
				current = renewed
			}
		}
		return current, nil
	}}, nil
}
