package api

import "testing"

func FuzzParseSubject(f *testing.F) {
	f.Add("countersign.cmd.acme.billing.agent.propose")
	f.Add("countersign.cmd.acme.billing.agent.reviewer1.approve")
	f.Fuzz(func(t *testing.T, subject string) {
		if caller, verb, ok := ParseSubject(subject); ok && caller.Subject(verb) != subject {
			t.Fatalf("it came back as %q", caller.Subject(verb))
		}
	})
}
