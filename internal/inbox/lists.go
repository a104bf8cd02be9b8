package inbox

import (
	"cmp"
	"net/url"
	"slices"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

const (
	pageSize = 25
	// maxScans bounds how often a list that came back empty, but with a cursor, is continued for one page.
	maxScans = 8
)

// tab is one way to select operations. With several statuses, one is shown at a time.
type tab struct {
	Key, Label, Empty string
	request           api.ListRequest
	statuses          []events.Status
}

var queueTabs = []tab{
	{Label: "For you", Empty: "Nothing is waiting for your decision.", request: api.ListRequest{Decidable: true}},
	{
		Key: "open", Label: "By status", Empty: "No such review is open.",
		statuses: []events.Status{events.StatusPending, events.StatusClaimed, events.StatusEscalated},
	},
}

var ledgerTabs = []tab{
	{Label: "Unknown", Empty: "Every outcome is known.", request: api.ListRequest{Unknown: true}},
	{Key: "running", Label: "Under way", Empty: "Nothing is under way.", statuses: []events.Status{events.StatusResuming, events.StatusApproved}},
	{Key: "done", Label: "Done", Empty: "Nothing is done yet.", statuses: []events.Status{events.StatusCompleted}},
	{Key: "failed", Label: "Failed", Empty: "Nothing has failed.", statuses: []events.Status{events.StatusExecutionFailed}},
	{
		Key: "stopped", Label: "Stopped", Empty: "Nothing was stopped in this way.",
		statuses: []events.Status{events.StatusBlocked, events.StatusRejected, events.StatusExpired, events.StatusCanceled, events.StatusQuarantined},
	},
}

type link struct {
	Label, URL string
	Current    bool
}

// listing is the data of the queue and of the ledger.
type listing struct {
	Tab            tab
	Tabs, Statuses []link
	Request        api.ListRequest
	Rows           []row
	Lagging        bool
	// First and Next lead to other pages, and Unfiltered drops the filters. Each is empty where it would lead nowhere new.
	First, Next, Unfiltered string
}

type row struct {
	api.Brief
	Path string
	// Operable offers what an operator can do; each verb checks for itself.
	Operable, Compensable bool
}

func (v *visit) queue() (page, error)  { return v.list("queue", "Queue", queueTabs) }
func (v *visit) ledger() (page, error) { return v.list("ledger", "Ledger", ledgerTabs) }

func (v *visit) list(name, title string, tabs []tab) (page, error) {
	l := v.selection(tabs)
	found, err := invoke(v, api.List, l.Request)
	for scan := 1; err == nil && len(found.Operations) == 0 && found.Cursor != "" && scan < maxScans; scan++ {
		further := l.Request
		further.Cursor = found.Cursor
		found, err = invoke(v, api.List, further)
	}
	if err != nil {
		return page{}, err
	}
	if l.Lagging = found.Lagging; found.Cursor != "" {
		l.Next = v.urlWith("cursor", found.Cursor)
	}
	operates := slices.Contains(v.me.Roles, policy.RoleOperator)
	for _, b := range found.Operations {
		undoable := slices.ContainsFunc(v.me.Actions, func(a api.ActionKind) bool { return a.Kind == b.Kind && a.Compensable })
		l.Rows = append(l.Rows, row{
			Brief: b, Path: reviewPath(v.caller.Scope, b.Handle),
			Operable: operates, Compensable: operates && undoable && b.Confirmed,
		})
	}
	p := v.page(name, title, l)
	p.Mark = markOf(found.Operations, found.Cursor != "", found.Lagging, len(v.me.Pauses))
	return p, nil
}

// selection reads the tab, the filters and the cursor from the URL.
func (v *visit) selection(tabs []tab) listing {
	query := v.r.URL.Query()
	l := listing{Tab: tabs[max(slices.IndexFunc(tabs, func(t tab) bool { return t.Key == query.Get("show") }), 0)]}
	for _, t := range tabs {
		l.Tabs = append(l.Tabs, link{t.Label, v.urlWith("show", t.Key, "status", "", "cursor", ""), t.Key == l.Tab.Key})
	}
	r := l.Tab.request
	r.Kind, r.Tier, r.Requester, r.Cursor, r.Limit = query.Get("kind"), query.Get("tier"), query.Get("requester"), query.Get("cursor"), pageSize
	if statuses := l.Tab.statuses; len(statuses) > 0 {
		r.Status = statuses[max(slices.Index(statuses, events.Status(query.Get("status"))), 0)]
		for _, s := range statuses {
			l.Statuses = append(l.Statuses, link{statusLabels[s].Text, v.urlWith("status", string(s), "cursor", ""), s == r.Status})
		}
	}
	if l.Request = r; r.Cursor != "" {
		l.First = v.urlWith("cursor", "")
	}
	if cmp.Or(r.Kind, r.Tier, r.Requester) != "" {
		l.Unfiltered = v.urlWith("kind", "", "tier", "", "requester", "", "cursor", "")
	}
	return l
}

// urlWith is this page's URL with the named parameters set, or removed where the value is empty.
func (v *visit) urlWith(pairs ...string) string {
	query := v.r.URL.Query()
	for pair := range slices.Chunk(pairs, 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}
