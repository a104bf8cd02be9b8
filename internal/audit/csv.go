package audit

import (
	"context"
	"encoding/csv"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/journal"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/policy"
)

// Period runs from one time up to, and not including, another. A zero end is open.
type Period struct{ From, To time.Time }

func (p Period) holds(t time.Time) bool {
	return !t.Before(p.From) && (p.To.IsZero() || t.Before(p.To))
}

type row struct {
	time                                                                   time.Time
	project, event, principal, roles, id, kind, version, what, reason, ref string
}

// formula finds where a spreadsheet would start to calculate: at the start of a
// cell, or after a semicolon, at which some locales split a line.
var formula = regexp.MustCompile(`(^|;)([\s\p{Z}"]*[=+\-@＝＋－＠])`)

type sheet struct {
	Source
	period Period
	hidden hidden
	out    *csv.Writer
	// control is the state as of the event being read, and listed the one whose roles are in the sheet.
	control, listed *policy.Control
}

func (s *sheet) write(r row) {
	cells := []string{r.time.UTC().Format(time.RFC3339), r.project, r.event, r.principal, r.roles, r.id, r.kind, r.version, r.what, r.reason, r.ref}
	for i, cell := range cells {
		cells[i] = formula.ReplaceAllString(screen.Visible(cell), "$1'$2")
	}
	_ = s.out.Write(cells) // The writer keeps its first error.
}

// WriteCSV lists who held which role in the period, and who decided what.
func (s Source) WriteCSV(ctx context.Context, w io.Writer, period Period) error {
	end, err := s.Tenant.Log().LastSeq(ctx)
	if err != nil {
		return err
	}
	out := &sheet{Source: s, period: period, out: csv.NewWriter(w), control: &policy.Control{}}
	if out.hidden, err = s.findHidden(ctx, end); err != nil {
		return err
	}
	_ = out.out.Write(strings.Fields("time project event principal roles operation kind version action reason audit_id"))
	if err := s.read(ctx, "events read", end, func(stored events.Stored) error { return out.add(ctx, stored) }); err != nil {
		return err
	}
	out.open()
	out.out.Flush()
	return out.out.Error()
}

// open lists the roles that were held when the period began.
func (s *sheet) open() {
	if s.listed == nil {
		s.listed = &policy.Control{}
		s.listRoles(row{time: s.period.From, event: "roles-held"})
	}
}

func (s *sheet) roles(control *policy.Control, project, name string) string {
	if p := control.Project(project).Principals[name]; p.Active() {
		return strings.Join(p.Roles, " ")
	}
	return ""
}

func (s *sheet) listRoles(r row) {
	for _, r.project = range slices.Sorted(maps.Keys(s.control.Projects)) {
		for _, r.principal = range slices.Sorted(maps.Keys(s.control.Projects[r.project].Principals)) {
			if r.roles = s.roles(s.control, r.project, r.principal); r.roles != s.roles(s.listed, r.project, r.principal) {
				s.write(r)
			}
		}
	}
	s.listed = s.control
}

func (s *sheet) add(ctx context.Context, stored events.Stored) error {
	isControl := stored.Subject == events.ControlAddress(s.Tenant.Name()).Subject()
	if !isControl && !mayBeDecision(stored) {
		return nil
	}
	r, err := s.Tenant.Verify(ctx, stored)
	if err != nil {
		return unlessCorrupt(err)
	}
	if !r.Time.Before(s.period.From) {
		s.open()
	}
	if isControl {
		return s.addControl(r)
	}
	decision, decided := journal.DecisionOf(r.Event)
	if !decided || !s.period.holds(r.Time) {
		return nil
	}
	line := row{
		time: r.Time, project: r.Address.Project, event: string(events.TypeOf(r.Event)), principal: decision.By, ref: r.AuditID(),
		roles: s.roles(s.control, r.Address.Project, decision.By), kind: r.Filing.Kind, version: strconv.Itoa(decision.Version), what: "(withheld)",
	}
	if !s.hidden.covers(stored.Subject) {
		op, err := s.Tenant.Load(ctx, r.Address)
		if err != nil {
			return err
		}
		if v, readable := op.Version(decision.Version); readable {
			line.id, line.what, line.reason = op.ID, string(v.Action), decision.Reason
		}
	}
	s.write(line)
	return nil
}

func (s *sheet) addControl(r events.Record) error {
	next, err := s.control.Apply(r)
	if err != nil {
		return unlessCorrupt(err)
	}
	if s.control = next; s.period.holds(r.Time) {
		changed := row{time: r.Time, event: "roles-changed", ref: r.AuditID()}
		switch e := r.Event.(type) {
		case events.Applied:
			changed.reason = "set by " + e.By
		case events.PrincipalRevoked:
			changed.reason = "revoked by " + e.By
		}
		s.listRoles(changed)
	}
	return nil
}
