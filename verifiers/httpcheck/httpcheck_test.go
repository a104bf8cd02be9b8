package httpcheck_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/verifiers"
)

var answer = targettest.Answer

func TestLookUp(t *testing.T) {
	const usual = `present: "status == 200 && body.amount == action.amount", absent: "status == 404"`
	const careless = `present: "status == 200", absent: "status != 200"`
	const empty = `present: "size(body) > 0", absent: "size(body) == 0"`
	for _, c := range []struct {
		name, conditions string
		answer           http.HandlerFunc
		want             events.Answer
		reason           string
	}{
		{"as approved", usual, answer(200, `{"amount":9007199254740993}`), events.Present, "found"},
		{"off by one past a double's reach", usual, answer(200, `{"amount":9007199254740992}`), events.Unknown, "mismatch"},
		{"not found", usual, answer(404, "<html>"), events.Absent, "not_found"},
		{"not JSON", usual, answer(200, "<html>"), events.Unknown, "unclear_answer"},
		{"text after the JSON", usual, answer(200, `{"amount":9007199254740993} x`), events.Unknown, "unclear_answer"},
		{"no condition for absence", `present: "status == 200"`, answer(404, ""), events.Unknown, "status_404"},
		{"both conditions", `present: "true", absent: "true"`, answer(200, ""), events.Unknown, "both_conditions_hold"},
		{"headers and text", `present: "headers['x-state'] == text"`, answer(200, "done", "X-State", "done"), events.Present, "found"},
		{"past a cache", usual, func(w http.ResponseWriter, req *http.Request) {
			if req.Header.Get("Cache-Control") != "no-cache" {
				w.WriteHeader(http.StatusNotFound)
			}
			answer(200, `{"amount":9007199254740993}`)(w, req)
		}, events.Present, "found"},
		{"a rate limit", careless, answer(429, ""), events.Unknown, "status_429"},
		{"no access", careless, answer(403, ""), events.Unknown, "status_403"},
		{"a server error", careless, answer(503, ""), events.Unknown, "status_503"},
		{"a redirect", careless, answer(302, "", "Location", "/login"), events.Unknown, "status_302"},
		{"a cut-off body", careless, answer(404, "x", "Content-Length", "9"), events.Unknown, "unclear_answer"},
		{"an empty result", empty, answer(200, "[]"), events.Absent, "not_found"},
		{"an empty page of several", empty, answer(200, "[]", "Link", "</2>; rel=next"), events.Unknown, "more_pages"},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := targettest.Build(t, fmt.Sprintf("verify: {http: {url: %q, %s}}", targettest.Serve(t, c.answer).URL, c.conditions))
			targettest.Expect(t, targettest.Verify(t, target, targettest.Effect(`{"amount":9007199254740993}`)), c.want, c.reason)
		})
	}
}

func TestAURLFromTheResultNeedsAResult(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/r/re_1", answer(200, `{}`))
	target := targettest.Build(t, fmt.Sprintf(`verify: {http: {url: "%s/r/{result.external_id}", present: "status == 200", absent: "status == 404"}}`, targettest.Serve(t, mux).URL))
	query := verifiers.Query{Effect: targettest.Effect(`{}`)}
	targettest.Expect(t, target.Verify(t.Context(), query, ""), events.Unknown, "bad_query")
	query.Result = events.Result{Outcome: events.Succeeded, ExternalID: "re_1"}
	targettest.Expect(t, target.Verify(t.Context(), query, ""), events.Present, "found")
}

func TestList(t *testing.T) {
	var strayed atomic.Int32
	other := targettest.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }))
	page := func(body string, next int) http.HandlerFunc {
		return answer(200, body, "Link", `</?page=0>; title="a, <b>"; rel="first"`, "Link", fmt.Sprintf(`</?page=%d>; rel="last next"`, next))
	}
	const ours, changed, foreign = `[{"id":"ours","ref":"x","n":1}]`, `[{"ref":"x","n":2}]`, `[{"ref":"y"}]`
	type pages = []http.HandlerFunc
	for _, c := range []struct {
		name   string
		pages  pages
		want   events.Answer
		reason string
	}{
		{"on the third page", pages{page(foreign, 1), page(`[]`, 2), answer(200, ours)}, events.Present, "found"},
		{"on no page", pages{page(foreign, 1), answer(200, foreign)}, events.Absent, "not_found"},
		{"changed", pages{page(changed, 1), answer(200, foreign)}, events.Unknown, "mismatch"},
		{"behind a changed copy", pages{page(changed, 1), answer(200, ours)}, events.Present, "found"},
		{"a rate limit on a later page", pages{page(foreign, 1), answer(429, "[]")}, events.Unknown, "status_429"},
		{"a list that is not found", pages{answer(404, "[]")}, events.Unknown, "status_404"},
		{"a cut-off page", pages{page(foreign, 1), answer(200, `[{"ref":"y"}`)}, events.Unknown, "unclear_answer"},
		{"null for a list", pages{answer(200, `null`)}, events.Unknown, "unclear_answer"},
		{"an item that cannot be read", pages{answer(200, `[{"reference":"x"}]`)}, events.Unknown, "unclear_answer"},
		{"pages in a circle", pages{page(foreign, 1), page(foreign, 0)}, events.Unknown, "more_pages"},
		{"a page on another port", pages{answer(200, foreign, "Link", "<"+other.URL+">; rel=next")}, events.Unknown, "next_page_on_other_host"},
		{"past the end", pages{page(`[{"ref":"y","old":true}]`, 1), answer(500, "")}, events.Absent, "not_found"},
		{"an old item pinned on top", pages{page(`[{"ref":"y","old":true},{"ref":"z"}]`, 1), answer(200, ours)}, events.Present, "found"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := targettest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				n, _ := strconv.Atoi(req.FormValue("page"))
				c.pages[n](w, req)
			}))
			target := targettest.Build(t, fmt.Sprintf(`verify: {http: {url: %q, present: "item.n == action.n",
				list: {items: body, match: "item.ref == action.ref", next: link, until: item.old, max_pages: 5}}}`, server.URL))
			verdict := targettest.Verify(t, target, targettest.Effect(`{"ref":"x","n":1}`))
			targettest.Expect(t, verdict, c.want, c.reason)
			if (verdict.ExternalID == "ours") != (c.want == events.Present) || strayed.Load() != 0 {
				t.Errorf("got %+v, and %d requests to another server", verdict, strayed.Load())
			}
		})
	}
}

func TestAnEndOfPagesThatCannotBeReadIsNotAbsent(t *testing.T) {
	for body, want := range map[string]events.Answer{
		`{"data":[],"next":null}`: events.Absent, `{"data":[],"next":""}`: events.Absent,
		`{"data":[]}`: events.Unknown, `{"data":[],"next":{}}`: events.Unknown,
	} {
		target := targettest.Build(t, strings.ReplaceAll(`verify: {http: {url: "URL", present: "true", list: {items: body.data, match: "false", next: body.next, cursor: after}}}`,
			"URL", targettest.Serve(t, answer(200, body)).URL))
		if got := targettest.Verify(t, target, targettest.Effect(`{}`)); got.Answer != want {
			t.Errorf("%s gave %+v, want %s", body, got, want)
		}
	}
}
