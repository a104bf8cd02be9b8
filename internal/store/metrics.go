package store

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/index"
)

// metrics count what this process stores, so that a sum over processes counts each event once.
type metrics struct {
	appendSeconds                             prometheus.Histogram
	conflicts, appendFailures, verified, junk prometheus.Counter
	appended, outcomes, verdicts, denials     *prometheus.CounterVec
}

func newMetrics(s *Store) *metrics {
	factory := promauto.With(s.options.Registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	by := func(label, name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	if s.options.Registry != nil {
		s.options.Registry.MustRegister(queues{s})
	}
	m := &metrics{
		appendSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "countersign_append_seconds", Help: "Time from signing an event to its acknowledgement.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
		conflicts:      counter("countersign_cas_conflicts_total", "Appends that lost a compare-and-swap."),
		appendFailures: counter("countersign_append_failures_total", "Appends that were refused or left uncertain."),
		verified:       counter("countersign_signature_checks_total", "Stored messages whose signature was checked."),
		junk:           counter("countersign_control_skipped_total", "Control messages that did not verify or link."),
		appended:       by("type", "countersign_events_total", "Events that this process stored."),
		outcomes:       by("outcome", "countersign_outcomes_total", "Outcomes that this process stored."),
		verdicts:       by("answer", "countersign_verdicts_total", "Verdicts that this process stored."),
		denials:        by("cause", "countersign_denials_total", "Operations that this process blocked."),
	}
	atZero(m.appended, events.Types()...)
	atZero(m.outcomes, events.Succeeded, events.FailedBeforeSend, events.FailedAfterSend, events.UnknownOutcome)
	atZero(m.verdicts, events.Present, events.Absent, events.Unknown)
	atZero(m.denials, events.CausePolicyReplaced, events.CauseActionWithdrawn, events.CauseRequesterIneligible,
		events.CauseApproverIneligible, events.CauseAuthorityRefused, events.CauseAlreadyHappened)
	return m
}

// atZero makes series before their first event, which a rate would otherwise miss.
func atZero[Label ~string](counters *prometheus.CounterVec, labels ...Label) {
	for _, label := range labels {
		counters.WithLabelValues(string(label))
	}
}

func (m *metrics) count(event events.Event) {
	m.appended.WithLabelValues(string(events.TypeOf(event))).Inc()
	var verdict events.Verdict
	switch e := event.(type) {
	case events.Outcome:
		m.outcomes.WithLabelValues(string(e.Result.Outcome)).Inc()
		verdict = e.Verdict
	case events.Reconciled:
		verdict = e.Verdict
	case events.Prechecked:
		verdict = e.Verdict
	case events.Checked:
		verdict = e.Verdict
	case events.Denied:
		m.denials.WithLabelValues(string(e.Cause)).Inc()
	}
	if verdict.Answer != "" {
		m.verdicts.WithLabelValues(string(verdict.Answer)).Inc()
	}
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"tenant"}, labels...), nil)
}

var (
	queueDepth  = gauge("countersign_queue_depth", "Open operations.", "status")
	queueAge    = gauge("countersign_queue_oldest_seconds", "Age of the oldest open operation.", "status")
	overdue     = gauge("countersign_dispatch_overdue_seconds", "The longest that an attempt has been due without a worker starting it.")
	unknowns    = gauge("countersign_unknown_outcomes", "Operations in doubt.")
	unknownAge  = gauge("countersign_unknown_oldest_seconds", "How long the oldest doubt has lasted.")
	quarantined = gauge("countersign_quarantined_operations", "Operations whose history does not replay.")
	recovering  = gauge("countersign_recovery_mode", "1 while a project is in recovery mode, because the log has lost events.")
	controlBad  = gauge("countersign_control_broken", "1 if the control chain cannot be trusted, so that nothing is decided.")
)

// queues reads the index at each scrape. Every process reports the same values.
type queues struct{ store *Store }

func (queues) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{queueDepth, queueAge, overdue, unknowns, unknownAge, quarantined, recovering, controlBad} {
		out <- d
	}
}

func (q queues) Collect(out chan<- prometheus.Metric) {
	now := q.store.Now()
	for _, t := range q.store.Tenants() {
		emit := func(d *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{t.name}, labels...)...)
		}
		flag := map[bool]float64{true: 1}
		emit(controlBad, flag[t.control.broken.Load()])
		emit(recovering, flag[t.CachedControl().Recovering()])
		if !t.Live() {
			continue
		}
		for _, status := range events.Statuses() {
			rows, age := t.measure(index.Selection{Status: status}, now)
			emit(queueDepth, rows, string(status))
			emit(queueAge, age, string(status))
			if status == events.StatusQuarantined {
				emit(quarantined, rows)
			}
		}
		rows, age := t.measure(index.Selection{InDoubtAt: now.UnixMilli()}, now)
		emit(unknowns, rows)
		emit(unknownAge, age)
		emit(overdue, t.overdue(now))
	}
}

func (t *Tenant) measure(s index.Selection, now time.Time) (rows, seconds float64) {
	for _, s.Project = range t.open.Projects() {
		count, oldest := t.open.Count(s)
		if rows += float64(count); oldest != 0 {
			seconds = max(seconds, now.Sub(time.UnixMicro(oldest)).Seconds())
		}
	}
	return rows, seconds
}

// overdue is apart from a queue's age, which counts the hours spent in review too.
func (t *Tenant) overdue(now time.Time) (seconds float64) {
	for _, project := range t.open.Projects() {
		for _, status := range []events.Status{events.StatusApproved, events.StatusResuming} {
			for _, row := range t.open.Rows(index.Selection{Project: project, Status: status}, index.Key{}) {
				if due := row.Standing.DispatchAt; due != 0 {
					seconds = max(seconds, now.Sub(time.UnixMilli(due)).Seconds())
				}
			}
		}
	}
	return seconds
}
