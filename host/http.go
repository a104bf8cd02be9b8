package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"countersign.example/countersign/internal/broker"
)

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// serveHTTP starts first, so that a long recovery shows as alive but not ready.
func (h *host) serveHTTP(parts *stack) (url string, err error) {
	address := "127.0.0.1:0"
	if h.runs(Service) {
		address = h.config.Listen.HTTP
	}
	listener, err := net.Listen("tcp", cmp.Or(h.HTTP, address))
	if err != nil {
		return "", fmt.Errorf("cannot serve HTTP: %w; choose another address with --http or listen.http", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(h.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", h.readyz)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	parts.run("HTTP", func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return "http://" + broker.Reachable(listener.Addr().String()), nil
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
