package host

import (
	"maps"
	"path/filepath"
	"reflect"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/internal/targets"
)

func (h *host) startTargets(parts *stack) error {
	parts.onStop(h.targets.Close)
	return h.loadTargets(h.config)
}

// loadTargets puts all of a config's targets in force, or none. One that has not
// changed is kept, with its connections and its place in the rate limit.
func (h *host) loadTargets(c *config.Config) error {
	if !h.runs(Worker, Reconciler) {
		return nil
	}
	wanted, err := h.wantedTargets(c)
	if err != nil {
		return err
	}
	next, fresh := map[Target]*targets.Target{}, map[Target]*targets.Target{}
	for key, settings := range wanted {
		if old, ok := h.built[key]; ok && reflect.DeepEqual(old, settings) {
			next[key] = h.targets.Get(key.Scope, key.Kind)
			continue
		}
		env := targets.Env{NATS: h.conn, Dir: filepath.Dir(h.Config), Connector: h.Connectors[key], Verifier: h.Verifiers[key]}
		target, err := targets.Build(key.Kind, settings, env)
		if err != nil {
			for _, unused := range fresh {
				unused.Close()
			}
			return c.Locate(key.Scope, invalid.At(err, "targets", key.Kind))
		}
		fresh[key] = target
	}
	maps.Copy(next, fresh)
	h.built = wanted
	h.targets.Replace(next)
	return nil
}

func (h *host) wantedTargets(c *config.Config) (map[Target]targets.Config, error) {
	wanted := map[Target]targets.Config{}
	for key := range h.Connectors {
		wanted[key] = targets.Config{}
	}
	for key := range h.Verifiers {
		wanted[key] = targets.Config{}
	}
	for _, scope := range c.Scopes() {
		project, _ := c.Project(scope)
		pluggedIn := func(kind string) bool { return h.Verifiers[Target{Scope: scope, Kind: kind}] != nil }
		if err := project.CheckVerifiers(pluggedIn); err != nil {
			return nil, c.Locate(scope, err)
		}
		for kind, settings := range project.Targets {
			wanted[Target{Scope: scope, Kind: kind}] = settings
		}
		for kind, action := range project.Policy.Actions {
			key := Target{Scope: scope, Kind: kind}
			if h.runs(Worker) && action.RunBy != events.RunByCaller && !wanted[key].HasConnector() && h.Connectors[key] == nil {
				h.Log.Warn("the action has no target here, so this process will not run it", "project", scope, "kind", kind)
			}
		}
	}
	return wanted, nil
}
