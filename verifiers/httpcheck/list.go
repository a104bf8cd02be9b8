package httpcheck

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/verifiers"
)

type list struct {
	items, match, next, until *bind.Expression
	cursor                    string
	maxPages                  int
}

// scan is what the pages so far have shown.
type scan struct {
	found jsontext.Value
	// doubt bars absent. The search goes on, because a later item may still be the effect.
	doubt    string
	ended    bool
	evidence events.Digest
}

func (s scan) unsure(reason string) events.Verdict { return verifiers.Unsure(cmp.Or(s.doubt, reason)) }

func (s scan) complete() events.Verdict {
	if s.doubt != "" {
		return events.Verdict{Answer: events.Unknown, Reason: s.doubt, Evidence: s.evidence}
	}
	return events.Verdict{Answer: events.Absent, Reason: verifiers.ReasonNotFound, Evidence: s.evidence}
}

func (v *Verifier) search(ctx context.Context, m httpcall.Message, values bind.Values) events.Verdict {
	var s scan
	for range v.list.maxPages {
		resp, reason := v.fetch(ctx, m, values)
		if reason != "" {
			return s.unsure(reason)
		}
		// A list that is "not found" is one that these credentials cannot see, or a wrong URL.
		if !resp.OK() {
			return s.unsure(statusReason(resp))
		}
		values.Set("link", expr.String(nextLink(resp.Header)))
		s.evidence = events.Sum([]byte(s.evidence + events.Sum(resp.Body)))
		if err := v.scanPage(&s, values); err != nil {
			return s.unsure(verifiers.ReasonUnclearAnswer)
		}
		if s.found != nil {
			return v.found(s.found, values)
		}
		if s.ended {
			return s.complete()
		}
		switch next, err := v.list.nextPage(m.URL, values); {
		case err != nil:
			return s.unsure(verifiers.ReasonUnclearAnswer)
		case next == nil:
			return s.complete()
		case !v.endpoint.Serves(next):
			return s.unsure(ReasonForeignPage)
		case next.String() == m.URL.String():
			return s.unsure(ReasonMorePages)
		default:
			m.URL = next
		}
	}
	return s.unsure(ReasonMorePages)
}

func (v *Verifier) scanPage(s *scan, values bind.Values) error {
	array, err := v.list.items.JSON(values)
	if err != nil || array.Kind() != '[' {
		return errors.New("the page has no array of items")
	}
	var items []jsontext.Value
	if err := json.Unmarshal(array, &items); err != nil {
		return err
	}
	for _, item := range items {
		values.SetJSON("item", item)
		switch matches, err := v.list.match.Bool(values); {
		case err != nil:
			s.doubt = cmp.Or(s.doubt, verifiers.ReasonUnclearAnswer)
		case matches && v.present.Holds(values):
			s.found = item
			return nil
		case matches:
			s.doubt = verifiers.ReasonMismatch
		}
		// The last item decides, so that an old one pinned to the top does not end the search.
		s.ended = v.list.until.Holds(values)
	}
	return nil
}

// nextPage gives nil after the last page.
func (l *list) nextPage(current *url.URL, values bind.Values) (*url.URL, error) {
	value, err := l.next.JSON(values)
	if errors.Is(err, bind.ErrOmitted) || value.Kind() == 'n' {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	next, err := bind.Scalar(value)
	if err != nil || next == "" {
		return nil, err
	}
	if l.cursor == "" {
		return current.Parse(next)
	}
	page := *current
	query, err := url.ParseQuery(page.RawQuery)
	query.Set(l.cursor, next)
	page.RawQuery = query.Encode()
	return &page, err
}

var (
	linkValue    = regexp.MustCompile(`<([^>]*)>((?:[^<"]|"[^"]*")*)`)
	linkRelation = regexp.MustCompile(`(?i);\s*rel\s*=\s*("[^"]*"|[^\s;,]+)`)
)

// nextLink finds the target of rel="next" in Link headers (RFC 8288).
func nextLink(header http.Header) string {
	for _, link := range linkValue.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		relation := linkRelation.FindStringSubmatch(link[2])
		if relation != nil && slices.Contains(strings.Fields(strings.ToLower(strings.Trim(relation[1], `"`))), "next") {
			return link[1]
		}
	}
	return ""
}
