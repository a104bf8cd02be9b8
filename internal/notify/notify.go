// Package notify tells people and agents about operations, through the channels of a config.
//
// The log is the only queue. Each channel follows it at its own pace and keeps
// its place in a bucket, so a message is sent at least once, whatever restarts,
// and a dead channel delays nothing but itself. A message's ID depends only on
// the log. With no channels the package makes no request and runs no timer.
package notify

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
)

const (
	// period is how often a channel looks at its owner and at doubts, and saves its place.
	period = 500 * time.Millisecond
	// introduction lets a new copy hear the others before it takes a share, so that it repeats none of their messages.
	introduction = 600 * time.Millisecond
)

// Channel is one configured destination of a project.
type Channel struct {
	events.Scope
	Name string
	channel.Config
	Sender channel.Sender
}

// key names the channel in the bucket and in the pool.
func (c Channel) key() string { return c.Tenant + "." + c.Project + "." + c.Name }

// Notifier is one copy of the pool that sends notifications. The copies share the channels.
type Notifier struct {
	store  *store.Store
	webURL string
	places places
	next   chan []Channel

	tries *prometheus.CounterVec
	delay *prometheus.GaugeVec
}

// New returns a notifier whose links start with webURL. It starts nothing.
func New(s *store.Store, webURL string) *Notifier {
	factory, labels := promauto.With(s.Options().Registry), []string{"tenant", "project", "channel"}
	return &Notifier{
		store: s, webURL: webURL, places: newPlaces(s), next: make(chan []Channel, 1),
		tries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "countersign_notifications_total", Help: "Tries to send a notification.",
		}, append(labels[:3:3], "result")),
		delay: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "countersign_notification_delay_seconds", Help: "Age of the oldest notification that a channel is trying to send.",
		}, labels),
	}
}

// Use replaces the channels. A new one gets every event that is stored after Use returns.
// It must not be called concurrently with itself.
func (n *Notifier) Use(ctx context.Context, channels []Channel) error {
	for _, c := range channels {
		if _, err := n.places.resume(ctx, c); err != nil {
			return err
		}
		for _, result := range []string{delivered, failed, declined} {
			n.tries.WithLabelValues(c.Tenant, c.Project, c.Name, result)
		}
	}
	select {
	case <-n.next:
	default:
	}
	n.next <- channels
	return nil
}

// Run sends until ctx ends.
func (n *Notifier) Run(ctx context.Context) error {
	var channels []Channel
	for ctx.Err() == nil {
		running, stop := context.WithCancel(ctx)
		group, running := errgroup.WithContext(running)
		if len(channels) > 0 {
			pool := agenda.NewPool(n.store, "notifier")
			group.Go(func() error { return pool.Run(running) })
			for _, c := range channels {
				group.Go(func() error {
					n.share(running, pool, c)
					return nil
				})
			}
		}
		select {
		case channels = <-n.next:
		case <-running.Done():
		}
		stop()
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// share works a channel for as long as it falls to this copy.
func (n *Notifier) share(ctx context.Context, pool *agenda.Pool, c Channel) {
	log := n.store.Options().Log.With("scope", c.Scope, "channel", c.Name)
	for wait := introduction; stream.Sleep(ctx, wait); wait = period {
		t, err := n.store.Tenant(ctx, c.Tenant)
		if err != nil || !t.Live() || !pool.Owns(c.key()) {
			continue
		}
		r := &route{Notifier: n, Channel: c, tenant: t, log: log, waiting: map[events.Digest]time.Time{}}
		owning, disown := context.WithCancel(ctx)
		var lanes sync.WaitGroup
		lanes.Go(func() { r.keep(owning, r.followLog) })
		lanes.Go(func() { r.keep(owning, r.followDoubts) })
		for pool.Owns(c.key()) && stream.Sleep(ctx, period) {
			n.delay.WithLabelValues(c.Tenant, c.Project, c.Name).Set(r.oldest().Seconds())
		}
		disown()
		lanes.Wait()
		n.delay.DeleteLabelValues(c.Tenant, c.Project, c.Name)
	}
}
