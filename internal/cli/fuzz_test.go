package cli

import (
	"bytes"
	"strings"
	"testing"
)

func FuzzPolicyTrials(f *testing.F) {
	f.Add([]byte("[\n{\"kind\":\"refund\",\"action\":{},\"expect\":\"allow\"}\n]"))
	f.Add([]byte("{\"kind\":\"refund\",\"action\":1}\r\n]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		trials, err := (&policyTestCmd{File: "actions.json"}).parse(data)
		if err != nil && !strings.HasPrefix(err.Error(), "actions.json:") {
			t.Fatalf("an error with no place: %v", err)
		}
		for _, trial := range trials {
			if trial.line < 1 || trial.line > 1+bytes.Count(data, []byte("\n")) {
				t.Fatalf("line %d is not in the file", trial.line)
			}
		}
	})
}
