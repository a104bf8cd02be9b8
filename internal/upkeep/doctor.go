package upkeep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/capacity"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/rollcall"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

// Level is how a check came out.
type Level string

// The levels. A warning needs a person; a failure also stops work or puts the record at risk.
const (
	OK      Level = "ok"
	Warning Level = "warn"
	Failed  Level = "fail"
)

// Finding is the result of one check, with the fix if there is a fault.
type Finding struct {
	Level  Level  `json:"level"`
	Check  string `json:"check"`
	Detail string `json:"detail"`
}

const (
	// staleCheckpoint is how long an event may go without a checkpoint before that is a fault.
	staleCheckpoint = time.Minute
	indexPatience   = 30 * time.Second
)

type doctor struct {
	*Session
	findings []Finding
}

func (d *doctor) say(level Level, check, format string, args ...any) {
	d.findings = append(d.findings, Finding{level, check, fmt.Sprintf(format, args...)})
}

// passes reports an error as the check's failure.
func (d *doctor) passes(check string, err error) bool {
	if err != nil {
		d.say(Failed, check, "%v", err)
	}
	return err == nil
}

// Diagnose checks a deployment. It stores no event and calls no target.
func Diagnose(ctx context.Context, o Options) []Finding {
	d := &doctor{}
	set, err := keys.Load(keys.Folder(o.Dir), keys.All()...)
	if !d.passes("keys", err) {
		return d.findings
	}
	d.say(OK, "keys", "complete, private and independent; generation %d", set.Generation())
	if o.Config.Text() == nil {
		d.say(Warning, "config", "none was read, so default folders and limits are assumed; name it with --config")
	}
	if d.Session, err = Open(o); !d.passes("server", err) {
		return d.findings
	}
	defer d.Close()
	if d.stopped {
		d.say(Warning, "server", "not running, so its store is read directly; start `countersign serve`")
	} else if d.passes("server", d.dialer.Check(ctx, d.conn)) {
		d.say(OK, "server", "fsyncs before it acknowledges, and admits no anonymous client")
		d.checkPools(ctx)
	}
	names, err := d.tenantNames(ctx)
	d.passes("tenants", err)
	for _, scope := range o.Config.Scopes() {
		if err == nil && !slices.Contains(names, scope.Tenant) {
			d.say(Failed, scope.String(), "the server has no log of it; start review-service, or if it had one, restore it")
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	following.Go(func() { _ = d.Store.Run(ctx) }) // Opening each tenant below gives the same errors.
	for _, name := range names {
		d.checkTenant(ctx, name)
	}
	d.checkStorage(ctx) // Last, when the open attempts are known.
	return d.findings
}

func (d *doctor) checkPools(ctx context.Context) {
	running, err := rollcall.Call(ctx, d.conn)
	if !d.passes("pools", err) {
		return
	}
	for _, pool := range []keys.Name{keys.Service, keys.Projector, keys.Worker, keys.Reconciler} {
		copies := slices.DeleteFunc(slices.Clone(running), func(p rollcall.Process) bool { return !slices.Contains(p.Roles, string(pool)) })
		behind := slices.DeleteFunc(slices.Clone(copies), func(p rollcall.Process) bool { return p.Generation >= d.keys.Generation() })
		switch {
		case len(copies) == 0:
			d.say(Failed, string(pool), "no copy answers; start one")
		case len(behind) > 0:
			d.say(Warning, string(pool), "%s has earlier keys; give it the current key files", describe(behind))
		default:
			d.say(OK, string(pool), "%d running", len(copies))
		}
	}
}

func (d *doctor) checkStorage(ctx context.Context) {
	r, err := capacity.Read(ctx, d.conn, capacity.Limits{Bytes: int64(d.Config.Storage.Limit), Folder: d.Config.Folders(d.Dir).Store})
	size := func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }
	switch usage := size(r.Used) + " used, " + size(r.Free) + " free"; {
	case !d.passes("storage", err):
	case r.Low(capacity.Held(d.Store.OpenAttempts())):
		d.say(Failed, "storage", "%s, so new work is refused; raise storage.limit, add disk or purge", usage)
	case r.Free < 2*r.Margin():
		d.say(Warning, "storage", "%s; new work stops at %s free", usage, size(r.Margin()))
	default:
		d.say(OK, "storage", "%s", usage)
	}
}

func (d *doctor) checkTenant(ctx context.Context, name string) {
	t, err := d.Tenant(ctx, name)
	if !d.passes(name+" log", err) {
		return
	}
	switch state, err := t.Log().State(ctx); {
	case !d.passes(name+" log", err):
	case state.Replicas < d.Config.NATS.Replicas:
		d.say(Failed, name+" log", "it has %d replicas, and the config asks for %d; edit the stream", state.Replicas, d.Config.NATS.Replicas)
	case state.Lagging > 0:
		d.say(Warning, name+" log", "%d of %d replicas are offline or behind", state.Lagging, state.Replicas)
	default:
		d.say(OK, name+" log", "%d events; replicas: %d", state.Messages, state.Replicas)
	}
	control := t.CachedControl()
	if slices.ContainsFunc(uses, func(use events.KeyUse) bool { return !control.Keys.Live(d.keys.Public(use), use) }) {
		d.say(Failed, name+" keys", "the log does not trust this folder's keys; if it is older than they are, run `countersign keys rotate --finish`")
	} else if _, found := d.earlierKey(control.Keys); found {
		d.say(Warning, name+" keys", "earlier keys are still valid; run `countersign keys rotate --finish`")
	}
	d.checkCheckpoint(ctx, t)
	for _, project := range slices.Sorted(maps.Keys(control.Projects)) {
		if p := control.Projects[project]; p.Recovery.Active() {
			d.say(Warning, name+"/"+project, "in recovery mode (%s); see `countersign recovery status`", p.Recovery.Cause)
		} else if len(p.Pauses) > 0 {
			d.say(Warning, name+"/"+project, "dispatch is paused; see `countersign describe`")
		}
	}
	d.checkOperations(ctx, t)
}

func (d *doctor) checkCheckpoint(ctx context.Context, t *store.Tenant) {
	check := t.Name() + " checkpoint"
	c, cause, err := d.Checkpoints().Inspect(ctx, t, d.keys.Roots())
	if !d.passes(check, err) {
		return
	}
	var uncovered events.Record
	if next, err := t.Log().Next(ctx, ">", c.Size); err == nil && next.Seq != 0 {
		uncovered, _ = t.Verify(ctx, next) // Junk has no time.
	}
	switch {
	case cause != "" && !checkpoint.Explained(t.CachedControl(), c, cause):
		d.say(Failed, check, "the log has lost events (%s); start or restart review-service, which pauses dispatch", cause)
	case c.Size == 0:
		d.say(Warning, check, "%s has none; review-service writes them to its audit.checkpoints folder", d.Checkpoints())
	case !uncovered.Time.IsZero() && d.Store.Now().Sub(uncovered.Time) > staleCheckpoint:
		d.say(Warning, check, "none covers the events since %s; see the log of review-service", uncovered.Time.Format(time.RFC3339))
	default:
		d.say(OK, check, "covers %d events", c.Size)
	}
}

func (d *doctor) checkOperations(ctx context.Context, t *store.Tenant) {
	check := t.Name() + " operations"
	for retry := (stream.Retry{Patience: indexPatience}); !t.Live(); {
		if !retry.Wait(ctx) {
			d.say(Warning, check, "the index is far behind the log; check that review-projector runs")
			return
		}
	}
	var open, unknown, quarantined int
	now := d.Store.Now().UnixMilli()
	t.EachOpen(func(row projections.Row) bool {
		if open++; row.Standing.Status == events.StatusQuarantined {
			quarantined++
		} else if row.Standing.InDoubt(now) {
			unknown++
		}
		return true
	})
	level, details := OK, []string{fmt.Sprintf("%d open", open)}
	if unknown > 0 {
		level, details = Warning, append(details, fmt.Sprintf("%d with an unknown outcome (`countersign unknowns`)", unknown))
	}
	if quarantined > 0 {
		level, details = Failed, append(details, fmt.Sprintf("%d quarantined (`countersign list --status quarantined`)", quarantined))
	}
	d.say(level, check, "%s", strings.Join(details, ", "))
}
