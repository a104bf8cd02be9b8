package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
)

// seededBy stands in the audit for changes that no principal made. No principal can have this name.
const seededBy = "(config)"

// seed puts the file's new tenants and projects in the log. For those that are
// there already, the log is the truth and the file only earns a warning.
func (h *host) seed(ctx context.Context, c *config.Config) error {
	if !h.runs(Service) {
		return nil
	}
	// Copies that share a folder would otherwise overwrite each other's new credentials.
	lock := flock.New(filepath.Join(h.Dir, "seed.lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("cannot write to the data folder: %w", err)
	}
	defer func() { _ = lock.Unlock() }()

	var closed []error
	for _, scope := range c.Scopes() {
		project, _ := c.Project(scope)
		tenant, err := h.store.CreateTenant(ctx, scope.Tenant)
		if err == nil {
			err = h.seedProject(ctx, tenant, scope, project)
		}
		switch {
		case errors.Is(err, events.ErrCorrupt) || errors.Is(err, events.ErrNewerFormat):
			h.Log.Error("the project is closed, because its control events cannot be read", "project", scope, "error", err)
			closed = append(closed, err)
		case err != nil:
			return fmt.Errorf("set up %s: %w", scope, err)
		}
	}
	if len(closed) == len(c.Scopes()) { // One tenant's trouble does not stop the others.
		return closed[0]
	}
	return nil
}

func (h *host) seedProject(ctx context.Context, tenant *store.Tenant, scope events.Scope, project config.Project) error {
	var made []events.Principal
	control, err := tenant.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
		doc, principals := lacking(control, scope.Project, project)
		for i, p := range principals {
			if p.Key != "" {
				continue
			}
			key, err := datadir.EnsureKey(h.Dir, scope, p.Name)
			if err != nil {
				return nil, err
			}
			principals[i].Key = key
			made = append(made, principals[i])
		}
		applied, err := control.Diff(seededBy, scope.Project, doc, principals)
		if applied == nil {
			return nil, err
		}
		return *applied, nil
	})
	if err != nil {
		return err
	}
	for _, p := range made {
		if control.Project(scope.Project).Principals[p.Name].Key != p.Key { // A copy with another folder won the race.
			_ = os.Remove(datadir.CredentialsFile(h.Dir, scope, p.Name))
		}
	}
	h.warnOfDrift(control, scope, project)
	return nil
}

// lacking is what the file may still give a project: everything to a new one,
// and a new admin to one that has none left, since only an admin can apply.
func lacking(control *policy.Control, name string, project config.Project) (*policy.Document, []events.Principal) {
	stored, exists := control.Projects[name]
	if !exists {
		return &project.Policy, project.PrincipalList()
	}
	for _, p := range stored.Principals {
		if p.Has(policy.RoleAdmin) && p.Key != "" {
			return nil, nil
		}
	}
	return nil, slices.DeleteFunc(project.PrincipalList(), func(p events.Principal) bool {
		_, known := stored.Principals[p.Name]
		return known || !slices.Contains(p.Roles, policy.RoleAdmin)
	})
}

func (h *host) warnOfDrift(control *policy.Control, scope events.Scope, project config.Project) {
	drift, err := control.Diff(seededBy, scope.Project, &project.Policy, project.PrincipalList())
	if drift == nil || err != nil {
		return
	}
	var names []string
	for _, p := range drift.Principals {
		names = append(names, p.Name)
	}
	h.Log.Warn("the config has drifted from the log, which stays in force; run `countersign apply` as an admin",
		"project", scope, "policy_differs", drift.Policy != nil, "principals_differ", names)
}
