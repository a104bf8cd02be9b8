package targettest

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
)

// GitHub stands in for the issues of the repository acme/support: no
// idempotency key, pull requests among the issues, closed ones hidden unless
// asked for, and Link headers that name the repository by its number.
type GitHub struct {
	faults
	URL string
	// ListStatus, if set, is the status of every request for a list.
	ListStatus atomic.Int32
	// Pages counts the requests for a list.
	Pages atomic.Int32

	mu     sync.Mutex
	issues []Issue // Newest first.
}

// Issue is an issue or a pull request as the API shows it.
type Issue struct {
	Number      int       `json:"number"`
	Title       string    `json:"title"`
	Body        *string   `json:"body"`
	State       string    `json:"state"`
	CreatedAt   time.Time `json:"created_at"`
	HTMLURL     string    `json:"html_url"`
	PullRequest *struct{} `json:"pull_request,omitzero"`
}

// NewGitHub starts the stand-in.
func NewGitHub(t testing.TB) *GitHub {
	t.Helper()
	g := &GitHub{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /repos/acme/support/issues", g.create)
	mux.HandleFunc("GET /repos/acme/support/issues", g.list)
	mux.HandleFunc("GET /repositories/42/issues", g.list)
	server := Serve(t, bearer(mux, Answer(http.StatusNotFound, `{"message":"Not Found"}`)))
	g.URL, g.stop = server.URL, server.Close
	return g
}

// Add stores an issue as the newest.
func (g *GitHub) Add(issue Issue) Issue {
	g.mu.Lock()
	defer g.mu.Unlock()
	issue.Number = len(g.issues) + 1
	issue.HTMLURL = g.URL + "/acme/support/issues/" + strconv.Itoa(issue.Number)
	g.issues = slices.Insert(g.issues, 0, issue)
	return issue
}

// Fill adds issues that have nothing to do with any effect, and no body.
func (g *GitHub) Fill(n int, created time.Time) {
	for range n {
		g.Add(Issue{Title: "Unrelated", State: "open", CreatedAt: created})
	}
}

func (g *GitHub) without(drop func(Issue) bool) []Issue {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.issues), drop)
}

// Count is how many issues name the effect ID.
func (g *GitHub) Count(id events.Digest) int {
	return len(g.without(func(i Issue) bool { return i.Body == nil || !strings.Contains(*i.Body, string(id)) }))
}

func (g *GitHub) create(w http.ResponseWriter, req *http.Request) {
	issue := Issue{State: "open", CreatedAt: time.Now().UTC().Truncate(time.Second)}
	err := json.UnmarshalRead(req.Body, &issue)
	switch fault := g.strike(); {
	case fault == RateLimit:
		Answer(http.StatusForbidden, `{"message":"Secondary rate limit"}`, "Retry-After", "60")(w, req)
	case err != nil || issue.Title == "" || fault == conformance.Refuse:
		Answer(http.StatusUnprocessableEntity, `{"message":"Validation Failed","errors":[{"field":"title","code":"invalid"}]}`)(w, req)
	default:
		issue.Title = strings.TrimSpace(issue.Title)
		finish(fault, answerJSON(http.StatusCreated, g.Add(issue), "X-GitHub-Request-Id", "C0DE:1"))(w, req)
	}
}

func (g *GitHub) list(w http.ResponseWriter, req *http.Request) {
	g.Pages.Add(1)
	if status := g.ListStatus.Load(); status != 0 {
		Answer(int(status), `{"message":"No list for you"}`)(w, req)
		return
	}
	query := req.URL.Query()
	issues := g.without(func(i Issue) bool { return i.State == "closed" && query.Get("state") != "all" })
	page, _ := strconv.Atoi(query.Get("page"))
	page, size := max(page, 1), pageSize(query.Get("per_page"), 30)
	start, end := min((page-1)*size, len(issues)), min(page*size, len(issues))
	link := func(page int, relation string) string {
		query.Set("page", strconv.Itoa(page))
		return fmt.Sprintf("<%s/repositories/42/issues?%s>; rel=%q", g.URL, query.Encode(), relation)
	}
	links := []string{link(1, "first")}
	if end < len(issues) {
		links = append(links, link(page+1, "next"))
	}
	answerJSON(http.StatusOK, issues[start:end], "Link", strings.Join(links, ", "))(w, req)
}
