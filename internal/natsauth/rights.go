package natsauth

import (
	"context"
	"slices"
	"strings"

	"github.com/nats-io/jwt/v2"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

// Tenant gives one tenant's control state.
type Tenant interface {
	// Control is the state at the leader's head.
	Control(ctx context.Context) (*policy.Control, error)
	// CachedControl may be behind, or nil.
	CachedControl() *policy.Control
}

// seat is a principal that a key may speak as. A key has several if its holder
// registered it in several projects.
type seat struct {
	events.Scope
	name string
}

// seatsByKey indexes the principals of some tenants. A revoked principal keeps
// its seat, since it must still be able to report the outcome of an attempt;
// the service refuses everything else that it sends.
func seatsByKey(controls map[string]*policy.Control) map[string][]seat {
	seats := map[string][]seat{}
	for tenant, control := range controls {
		for project, p := range control.Projects {
			for name, principal := range p.Principals {
				if principal.Key != "" {
					seats[principal.Key] = append(seats[principal.Key], seat{events.Scope{Tenant: tenant, Project: project}, name})
				}
			}
		}
	}
	return seats
}

// directory is the cached control state of every tenant, indexed by key.
type directory struct {
	controls map[string]*policy.Control
	seats    map[string][]seat
}

// rights are a key's permissions at the leader's head; they are empty for a stranger.
func (c *Callout) rights(ctx context.Context, key string) (jwt.Permissions, error) {
	tenants := c.Tenants()
	if known := c.directory(tenants).seats[key]; len(known) > 0 {
		if rights, err := c.rightsAtHead(ctx, key, only(tenants, known)); err != nil || len(rights.Pub.Allow) > 0 {
			return rights, err
		}
	}
	return c.rightsAtHead(ctx, key, tenants) // The key may have been added a moment ago.
}

func only(tenants map[string]Tenant, seats []seat) map[string]Tenant {
	some := map[string]Tenant{}
	for _, s := range seats {
		some[s.Tenant] = tenants[s.Tenant]
	}
	return some
}

func (c *Callout) rightsAtHead(ctx context.Context, key string, tenants map[string]Tenant) (jwt.Permissions, error) {
	controls := map[string]*policy.Control{}
	var failed error
	for name, tenant := range tenants {
		if control, err := tenant.Control(ctx); err != nil {
			failed = err // One tenant's trouble must not lock out the others' principals.
		} else {
			controls[name] = control
		}
	}
	seats := seatsByKey(controls)[key]
	if len(seats) == 0 {
		return jwt.Permissions{}, failed
	}
	return c.permissions(ctx, controls, seats), nil
}

func (c *Callout) permissions(ctx context.Context, controls map[string]*policy.Control, seats []seat) jwt.Permissions {
	var p jwt.Permissions
	for _, s := range seats {
		project := s.Tenant + "." + s.Project
		p.Pub.Allow.Add("countersign.cmd." + project + "." + s.name + ".*")
		p.Sub.Allow.Add("_INBOX." + project + "." + s.name + ".>")
		// While an outside authority is unreachable, the principal connects without notices.
		principal, err := c.Gate.Principal(ctx, controls[s.Tenant], s.Scope, s.name)
		if err == nil && principal.Has(policy.RoleOperator, policy.RoleAuditor) {
			p.Sub.Allow.Add("countersign.notice." + project + ".>")
		}
	}
	slices.Sort(p.Pub.Allow)
	slices.Sort(p.Sub.Allow)
	return p
}

// label names a connection by its key and its rights. The server keeps the
// label, so any copy of the service can tell later that the rights are out of date.
func label(key string, p jwt.Permissions) string {
	return key + "/" + events.Sum([]byte(strings.Join(p.Sub.Allow, " "))).Hex()[:16]
}
