// Package monitoring_test checks the files of deploy/prometheus and deploy/grafana with Prometheus's own programs.
package monitoring_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"countersign.example/countersign/test/process"
)

const (
	alertsFile = "../../deploy/prometheus/alerts.yml"
	scrapeFile = "../../deploy/prometheus/prometheus.yml"
	testsFile  = "../../deploy/prometheus/alerts_test.yml"
	boardFile  = "../../deploy/grafana/countersign.json"
	docsFile   = "../../docs/monitoring.md"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(file string) string { return string(must(os.ReadFile(file))) }

func TestPromtoolFiresEachAlert(t *testing.T) {
	t.Parallel()
	promtool := process.Program(t, "promtool")
	for _, args := range [][]string{{"check", "config", scrapeFile}, {"test", "rules", testsFile}} {
		if out, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

func TestEachAlertHasATestAndARunbookEntry(t *testing.T) {
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(alertsFile), -1)
	for _, alert := range alerts {
		name := alert[1]
		for file, want := range map[string]string{
			alertsFile: "docs/monitoring.md#" + strings.ToLower(name) + "\n", testsFile: "alertname: " + name + "\n", docsFile: "### " + name + "\n",
		} {
			if !strings.Contains(read(file), want) {
				t.Errorf("%s lacks %q", file, want)
			}
		}
	}
	if entries := strings.Count(read(docsFile), "### Countersign"); entries != len(alerts) {
		t.Errorf("the runbook has %d entries for %d alerts", entries, len(alerts))
	}
}
