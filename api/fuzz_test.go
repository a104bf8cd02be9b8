package api

import (
	"cmp"
	"testing"

	"countersign.example/countersign/events"
)

func FuzzParseSubject(f *testing.F) {
	f.Add("countersign.cmd.acme.billing.agent.propose")
	f.Add("countersign.cmd.acme.billing.agent.reviewer1.approve")
	f.Fuzz(func(t *testing.T, subject string) {
		if caller, verb, ok := ParseSubject(subject); ok && caller.Subject(verb) != subject {
			t.Fatalf("it came back as %q", caller.Subject(verb))
		}
	})
}

func FuzzSecretHolder(f *testing.F) {
	f.Add("cs_acme.billing.agent.AAAAAAAAAAAAAAAAAAAAAAAAAA")
	f.Add("cs_acme.*.agent.AAAAAAAAAAAAAAAAAAAAAAAAAA\n")
	f.Fuzz(func(t *testing.T, secret string) {
		holder, ok := SecretHolder(secret)
		if ok && cmp.Or(events.CheckName(holder.Tenant), events.CheckName(holder.Project), events.CheckName(holder.Name)) != nil {
			t.Fatalf("it gave %+v", holder)
		}
	})
}
