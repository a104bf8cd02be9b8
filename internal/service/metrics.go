package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

type metrics struct {
	commands  *prometheus.HistogramVec
	refusals  *prometheus.CounterVec
	decisions *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	m := &metrics{
		commands: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "countersign_command_seconds", Help: "Time to answer a command.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 4, 9),
		}, []string{"verb"}),
		refusals: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "countersign_refusals_total", Help: "Commands refused, denied callers among them.",
		}, []string{"verb", "code"}),
		decisions: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "countersign_time_to_decision_seconds", Help: "Time from a proposal version to the vote that decided it.",
			Buckets: prometheus.ExponentialBuckets(1, 4, 10),
		}, []string{"decision"}),
	}
	// A rate misses the first event of a series that did not exist at zero.
	m.decisions.WithLabelValues(string(events.StatusApproved))
	m.decisions.WithLabelValues(string(events.StatusRejected))
	m.refusals.WithLabelValues("", api.CodeUnauthenticated)
	m.refusals.WithLabelValues(api.Propose.Name, api.CodeDenied)
	m.refusals.WithLabelValues(api.Begin.Name, api.CodeDenied)
	for verb := range endpointsByName {
		m.commands.WithLabelValues(verb)
		for _, code := range []string{api.CodeNotFound, api.CodeForbidden, api.CodeBusy, api.CodeUnavailable} {
			m.refusals.WithLabelValues(verb, code)
		}
	}
	return m
}
