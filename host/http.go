package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"countersign.example/countersign/internal/broker"
)

func newRegistry(roles []Role) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	running := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "countersign_role", Help: "1 for each role that this process runs."}, []string{"role"})
	for _, role := range roles {
		running.WithLabelValues(string(role)).Set(1)
	}
	registry.MustRegister(running)
	return registry
}

// serveHTTP starts first, so that a long recovery shows as alive but not ready.
func (h *host) serveHTTP(parts *stack) error {
	secure, err := h.serverTLS()
	if err != nil {
		return err
	}
	address := "127.0.0.1:0"
	if h.runs(Service) {
		address = h.config.Listen.HTTP
	}
	listener, err := net.Listen("tcp", cmp.Or(h.HTTP, address))
	if err != nil {
		return fmt.Errorf("cannot serve HTTP: %w; choose another address with --http or listen.http", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(h.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", h.readyz)
	if h.runs(Service) {
		mux.HandleFunc("/", h.serveDoors)
	}
	// There is no WriteTimeout, which would cut off await; each face bounds its own writes.
	h.server = &http.Server{
		Handler: mux, TLSConfig: secure, ErrorLog: slog.NewLogLogger(h.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	scheme, serve := "http://", h.server.Serve
	if secure != nil {
		scheme, serve = "https://", func(l net.Listener) error { return h.server.ServeTLS(l, "", "") }
	}
	h.httpURL = scheme + broker.Reachable(listener.Addr().String())
	if at, ok := listener.Addr().(*net.TCPAddr); ok && !at.IP.IsLoopback() && h.runs(Service) && !strings.HasPrefix(h.webURL(), "https://") {
		h.Log.Warn("tokens and sign-ins cross the network unencrypted; set web.tls, or an https web.url behind a proxy")
	}
	parts.run("HTTP", func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = h.server.Close() })()
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return nil
}

func (h *host) readyz(w http.ResponseWriter, _ *http.Request) {
	switch {
	case !h.ready.Load():
		http.Error(w, "starting or stopping", http.StatusServiceUnavailable)
	case !h.conn.IsConnected():
		http.Error(w, "not connected to NATS", http.StatusServiceUnavailable)
	case !h.store.Ready():
		http.Error(w, "catching up with the log", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n")
	}
}
