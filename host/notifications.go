package host

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/internal/notify"
)

// startNotifier runs in the projector, the one pool that holds no signing key and that no operation waits for.
func (h *host) startNotifier(parts *stack) error {
	url := h.webURL()
	if !h.runs(Service) {
		scheme := "http://"
		if h.config.Web.TLS != nil {
			scheme = "https://"
		}
		url = cmp.Or(h.config.Web.URL, scheme+broker.Reachable(h.config.Listen.HTTP))
	}
	channels, err := h.openChannels(h.config)
	if err != nil {
		return err
	}
	h.notifier = notify.New(h.store, url)
	if err := h.insist(parts.ctx, func(ctx context.Context) error { return h.notifier.Use(ctx, channels) }); err != nil {
		return err
	}
	parts.run("notifications", h.notifier.Run)
	return nil
}

// openChannels reads the channels' secrets, which only a process that sends needs.
func (h *host) openChannels(c *config.Config) (channels []notify.Channel, err error) {
	if !h.runs(Projector) {
		return nil, nil
	}
	for _, scope := range c.Scopes() {
		project, _ := c.Project(scope)
		for _, name := range slices.Sorted(maps.Keys(project.Notifications)) {
			settings := project.Notifications[name]
			sender, err := settings.Open(filepath.Dir(h.Config))
			if err != nil {
				return nil, c.Locate(scope, invalid.At(err, "notifications", name))
			}
			channels = append(channels, notify.Channel{Scope: scope, Name: name, Config: settings, Sender: sender})
		}
	}
	return channels, nil
}
