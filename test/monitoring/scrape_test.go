package monitoring_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/freeport"
	"countersign.example/countersign/internal/payments"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/test/process"
)

func get(t *testing.T, address string) string {
	response, err := http.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// prometheus is the URL of a running server.
type prometheus string

// scrape runs Prometheus on the shipped config, with only its targets and its pace changed.
func scrape(t *testing.T, program string, urls ...string) prometheus {
	targets := strings.ReplaceAll(strings.Join(urls, `", "`), "http://", "")
	file := targettest.File(t, strings.NewReplacer(
		`["127.0.0.1:8080"]`, `["`+targets+`"]`, "15s", "500ms", "[alerts.yml]", "["+must(filepath.Abs(alertsFile))+"]",
	).Replace(read(scrapeFile)))
	// This version does not say which port it got for port 0.
	address := freeport.Pick().String()
	p := process.Start(t, t.TempDir(), program, "--config.file", file, "--storage.tsdb.path", "data", "--web.listen-address", address)
	process.Eventually(t, "Prometheus is ready", func() bool { return strings.Contains(p.String(), "Server is ready") })
	return prometheus("http://" + address)
}

// values gives the values of a query's series.
func (p prometheus) values(t *testing.T, query string) (values []string) {
	t.Helper()
	page := get(t, string(p)+"/api/v1/query?query="+url.QueryEscape(query))
	var reply struct {
		Error string `json:"error"`
		Data  struct {
			Result []struct {
				Value [2]any `json:"value"`
			} `json:"result"`
		} `json:"data"`
	}
	if err := json.Unmarshal([]byte(page), &reply); err != nil || reply.Error != "" {
		t.Fatalf("%s: %v %s", query, err, reply.Error)
	}
	for _, series := range reply.Data.Result {
		values = append(values, fmt.Sprint(series.Value[1]))
	}
	return values
}

func (p prometheus) await(t *testing.T, query, want string) {
	t.Helper()
	process.Eventually(t, query+" is "+want, func() bool { return slices.Equal(p.values(t, query), []string{want}) })
}

// queries lists the dashboard's queries under their panels' titles, with Grafana's variables filled in.
func queries() map[string][]string {
	var board struct {
		Panels []struct {
			Title   string `json:"title"`
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	must(0, json.Unmarshal([]byte(read(boardFile)), &board))
	found, variables := map[string][]string{}, strings.NewReplacer("$tenant", ".*", "$__rate_interval", "5m")
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			found[panel.Title] = append(found[panel.Title], variables.Replace(target.Expr))
		}
	}
	return found
}

func TestPrometheusScrapesARunOfTwoCopies(t *testing.T) {
	t.Parallel()
	program := process.Program(t, "prometheus")
	target := must(payments.Start(nil))
	t.Cleanup(target.Close)
	slack := targettest.File(t, targettest.Serve(t, targettest.Answer(http.StatusOK, "ok")).URL)
	h := hosttest.Start(t, strings.ReplaceAll(string(config.Starter), "http://127.0.0.1:9000", target.URL)+
		"        notifications: {chat: {events: [settled], slack: {url: {file: "+slack+"}}}}\n")
	second, stop, err := host.Start(t.Context(), host.Options{
		Config: h.Config, Dir: h.Dir, NATS: h.NATS, HTTP: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stop() })
	p := scrape(t, program, h.HTTP, second.HTTP)
	p.await(t, `count(countersign_outcomes_total{outcome="succeeded"} == 0)`, "2")

	const reviews, approved = 23, 20
	agent, first, other := h.Client("agent"), h.Client("reviewer1"), h.Client("reviewer2")
	for i := range reviews {
		op := must(agent.Propose(t.Context(), api.ProposeRequest{Kind: "refund", Action: fmt.Appendf(nil, `{"order":"marker%d","amount":4200}`, i)}))
		if i < approved {
			must(first.Approve(t.Context(), op.ID, 1, ""))
			must(other.Approve(t.Context(), op.ID, 1, ""))
		}
	}
	board := queries()
	p.await(t, board["In review"][0], fmt.Sprint(reviews-approved))
	for _, counter := range []string{
		"outcomes_total", `verdicts_total{answer="present"}`, "time_to_decision_seconds_count", `notifications_total{result="delivered"}`,
	} {
		p.await(t, "sum(countersign_"+counter+")", fmt.Sprint(approved))
	}
	p.await(t, "count(countersign_outcomes_total > 0)", "2") // Both copies did some of the work.
	if target.Count() != approved {
		t.Errorf("the target counts %d refunds", target.Count())
	}

	for title, panel := range board {
		for _, query := range panel {
			if values := p.values(t, query); len(values) == 0 || slices.Contains(values, "NaN") {
				t.Errorf("%s: %s gives %v", title, query, values)
			}
		}
	}
	for _, name := range regexp.MustCompile(`countersign_\w+`).FindAllString(read(alertsFile), -1) {
		if len(p.values(t, name)) == 0 {
			t.Errorf("an alert reads %s, which no process reports", name)
		}
	}
	if firing := p.values(t, `ALERTS{alertstate="firing"}`); len(firing) > 0 {
		t.Errorf("%d alerts fire on a healthy run", len(firing))
	}
}

func TestEveryMetricIsDocumentedAndHoldsNoUserText(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, string(config.Starter))
	agent := h.Client("agent")
	must(agent.Propose(t.Context(), api.ProposeRequest{Kind: "refund", Action: []byte(`{"order":"marker","amount":4200}`)}))
	if _, err := agent.Propose(t.Context(), api.ProposeRequest{Kind: "marker", ID: "marker", Action: []byte(`{}`)}); err == nil {
		t.Fatal("an unlisted kind was taken")
	}
	page := get(t, h.HTTP+"/metrics")
	if strings.Contains(page, "marker") || !strings.Contains(page, `countersign_refusals_total{code="denied",verb="propose"} 1`) {
		t.Errorf("the metrics are:\n%s", page)
	}
	for _, metric := range regexp.MustCompile(`# TYPE countersign_(\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(read(docsFile), "`"+metric[1]+"`") {
			t.Errorf("%s does not list %s", docsFile, metric[1])
		}
	}
}
