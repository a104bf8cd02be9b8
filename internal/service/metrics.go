package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commands  *prometheus.HistogramVec
	refusals  *prometheus.CounterVec
	decisions *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	return &metrics{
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
}
