package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"countersign.example/countersign/internal/cli"
	"countersign.example/countersign/internal/config"
)

func TestPolicyTest(t *testing.T) {
	file := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(file, []byte(strings.Replace(string(config.Starter), "sum: 50000", "sum: 3000", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	const first, second = `{"order":"1","amount":2000}`, `{"order":"2","amount":2000}`
	const both = `(?s)1 +refund +allow +small +default +0 +refund/order-1\n.*2 +refund +review +small:over-budget +high +2 +refund/order-2`
	for _, c := range []struct {
		name, input, kind, want string
		exit                    int
	}{
		{name: "a budget fills", input: first + "\n" + second, kind: "refund", want: both},
		{name: "a repeat spends nothing", input: first + "\n" + first, kind: "refund", want: `2 +refund +allow`},
		{name: "saved on Windows", input: "\ufeff" + first + "\r\n\t" + second + "\r\n\r\n", kind: "refund", want: both},
		{name: "an array", input: "[" + first + ",\n" + second + "]", kind: "refund", want: both},
		{name: "a denial", input: `{"kind":"refund","action":{"order":"1","amount":"5"},"expect":"deny"}`, want: `deny .*/amount`},
		{name: "an unmet expectation", input: `{"kind":"deploy","action":{},"expect":"review"}`, want: `-:1: expected review, got allow`, exit: 1},
		{name: "bad JSON", input: first + "\n{order: 2}", kind: "refund", want: `-:2: invalid JSON`, exit: 1},
		{name: "an array cut short", input: "[" + first, kind: "refund", want: `ends early`, exit: 1},
		{name: "no kind", input: "\n" + first, want: `-:2: member "order" .*give --kind`, exit: 1},
		{name: "nothing", input: "\n", want: `holds no actions`, exit: 1},
	} {
		var out strings.Builder
		exit := cli.Main(t.Context(), []string{"policy", "test", "-", "--config", file, "--kind=" + c.kind}, strings.NewReader(c.input), &out, &out)
		if exit != c.exit || !regexp.MustCompile(c.want).MatchString(out.String()) {
			t.Errorf("%s: exit %d\n%s", c.name, exit, &out)
		}
	}
}
