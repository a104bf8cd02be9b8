package bench

import (
	"fmt"
	"strings"

	"countersign.example/countersign/events"
)

// Scope is the project of the nth tenant.
func Scope(n int) events.Scope {
	return events.Scope{Tenant: fmt.Sprintf("t%d", n), Project: "billing"}
}

const tenantText = `  %[1]s:
    projects:
      billing:
        principals:
          agent:    {roles: [requester]}
          reviewer: {roles: [reviewer]}
          ops:      {roles: [operator, auditor, admin]}
        policy:
          tiers:
            high: {quorum: 1, expires: 24h, retention: 90d}
          actions:
            refund:
              rules:
                - {when: "action.amount <= 2000", then: allow}
                - {then: review, tier: high}
        targets:
          refund:
            http: {url: "%[2]s/refunds"}
            verify:
              http:
                url: "%[2]s/refunds/{effect_id}"
                present: "status == 200 && body.amount == action.amount"
                absent: "status == 404"
`

// Config is the tenants section of the job's config. It changes no default.
func Config(tenants int, paymentsURL string) string {
	var text strings.Builder
	text.WriteString("tenants:\n")
	for n := range tenants {
		fmt.Fprintf(&text, tenantText, Scope(n).Tenant, paymentsURL)
	}
	return text.String()
}
