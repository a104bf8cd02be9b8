package inbox

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

// reviewView is the data of an operation's page.
type reviewView struct {
	api.Operation
	Inspection api.Inspection
	Path       string
	Timeline   []moment
	// Change is how the action differs from the version that the reader last saw, or else from the one before.
	Change *change
	// Newer says that the reader comes from a page with an earlier version.
	Newer bool

	// Done and Refusal report the act that led here. Sent is its form, so that a refusal loses no typing.
	Done, Refusal string
	Sent          form
	Sensitive     *api.SensitiveView
}

// change is the difference between an earlier version's action and the current one.
type change struct {
	From          int
	Before, After jsontext.Value
}

// Can reports whether the page offers any of the verbs.
func (r *reviewView) Can(verbs ...string) bool {
	return slices.ContainsFunc(verbs, func(verb string) bool { return slices.Contains(r.Inspection.Can, verb) })
}

// Typed is what a refused form of the verb held.
func (r *reviewView) Typed(verbs ...string) form {
	if slices.Contains(verbs, r.Sent.Verb) {
		return r.Sent
	}
	return form{}
}

// Waiting reports whether the expiry still matters.
func (r *reviewView) Waiting() bool { return r.Status.InReview() || r.Status == events.StatusApproved }

func (v *visit) review() (page, error) {
	query := v.r.URL.Query()
	seen, _ := strconv.Atoi(query.Get("since")) // Anything else means the version before.
	view, err := v.loadReview(seen)
	if err != nil {
		return page{}, err
	}
	view.Done = view.confirmation(query.Get("done"), v.caller.Name)
	return v.reviewPage(view), nil
}

// confirmation speaks only of an act that the history shows, since anyone can write the URL that asks for it.
func (r *reviewView) confirmation(verb, viewer string) string {
	a := acts[verb]
	if verb == api.Verify.Name || slices.ContainsFunc(r.Timeline, func(m moment) bool {
		return m.Type == a.event && m.By == viewer && (m.Version == r.Version || verb == api.Resolve.Name)
	}) {
		return a.done
	}
	return ""
}

func (v *visit) reviewPage(view *reviewView) page {
	// The title is the kind, because browsers keep titles in their history.
	p := v.page("review", cmp.Or(view.Kind, "Operation"), view)
	p.Version, p.Source = view.Version, view.Path
	p.Mark = markOf(view.Brief, view.Revision, view.Inspection.Can, len(v.me.Pauses))
	return p
}

func (v *visit) loadReview(seen int) (*reviewView, error) {
	ref := api.Ref{Handle: v.r.PathValue("handle")}
	found, err := invoke(v, api.Inspect, ref)
	if api.CodeOf(err) == api.CodeInvalid {
		err = &api.Error{Code: api.CodeNotFound}
	}
	if err != nil {
		return nil, err
	}
	view := &reviewView{Operation: found.Operation, Inspection: found, Path: reviewPath(v.caller.Scope, ref.Handle)}
	if view.Status == events.StatusQuarantined {
		return view, nil // Nothing is shown from a history that does not verify.
	}
	if view.Newer = seen >= 1 && seen < view.Version; !view.Newer {
		seen = view.Version - 1
	}
	for after, more := 0, true; more; {
		part, err := invoke(v, api.History, api.HistoryRequest{Ref: ref, After: after})
		if err != nil {
			return nil, err
		}
		for _, entry := range part.Events {
			if after = entry.Revision; after <= view.Revision { // What came since belongs to the next reading.
				view.add(entry, seen)
			}
		}
		more = part.More && after < view.Revision
	}
	return view, nil
}

func (r *reviewView) add(entry api.Entry, seen int) {
	m := moment{Type: entry.Type, Time: entry.Time}
	_ = json.Unmarshal(entry.Event, &m.eventBody) // What does not fit is left out of the timeline.
	if m.Action != nil && m.Version == seen {
		r.Change = &change{From: seen, Before: m.Action, After: r.Action}
	}
	if m.Action = nil; entry.Type != "renewed" {
		r.Timeline = append(r.Timeline, m)
	}
}
