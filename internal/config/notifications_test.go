package config_test

import (
	"strings"
	"testing"

	"countersign.example/countersign/internal/config"
)

func TestFaultyChannelsAreNamedByLine(t *testing.T) {
	const (
		head  = "tenants: {acme: {projects: {billing: {\n policy: {tiers: {high: {quorum: 2}}, actions: {refund: {rules: [{then: allow}]}}},\n notifications: {risk: {"
		slack = "slack: {url: {env: SLACK}}"
		mail  = "events: settled, email: {address: 'mail.example.com:587', from: a@example.com"
	)
	for channel, want := range map[string]string{
		"events: settled, tiers: [high, default], " + slack: "",
		mail + ", to: b@example.com}":                       "",

		slack:                        "list the channel's events",
		"events: [setled], " + slack: `"setled" is not an event`,
		"events: settled":            "exactly one of",
		"events: settled, tiers: [hihg], " + slack:                                   `tier "hihg" is not defined`,
		"events: settled, webhook: {url: 'https://a.example'}, " + slack:             "exactly one of",
		"events: settled, webhook: {url: 'https://a.example'}":                       "say where the secret is",
		"events: settled, webhook: {url: 'https://u:p@a.example', secret: {env: S}}": "no password in it",
		"events: settled, slack: {url: {}}":                                          "say where the secret is",
		mail + "}":                                                                   "list the recipients",
		mail + ", to: '{action.text}'}":                                              "recipients are fixed",
	} {
		_, err := config.Parse("c.yaml", []byte(head+channel+"}}}}}}"))
		if want == "" && err != nil || want != "" && (err == nil || !strings.HasPrefix(err.Error(), "c.yaml:3: ") || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", channel, err, want)
		}
	}
}
