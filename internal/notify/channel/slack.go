package channel

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/invalid"
)

// Slack is an incoming webhook, whose URL is its secret.
type Slack struct {
	URL secret.Ref `yaml:"url"`
}

func (s *Slack) validate() error { return invalid.At(s.URL.Validate(), "url") }

func (s *Slack) open(secrets *secret.Reader) (Sender, error) {
	address, err := secrets.Read(s.URL)
	if err != nil {
		return nil, invalid.At(err, "url")
	}
	u, ok := parseURL(address)
	if !ok || u.Scheme != "https" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, invalid.At(errors.New("the secret is not an https:// URL; copy the incoming webhook's URL from Slack"), "url")
	}
	hook := newEndpoint(address, nil)
	return forPeople(func(ctx context.Context, m Message) error {
		body, err := json.Marshal(slackMessage(m))
		if err == nil {
			_, err = hook.post(ctx, http.Header{}, body)
		}
		return err
	}), nil
}

type slackPayload struct {
	// Text is what a phone's banner shows.
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	UnfurlLinks bool         `json:"unfurl_links"`
}

type slackBlock struct {
	Type string    `json:"type"`
	ID   string    `json:"block_id,omitzero"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// slackEscapes covers the characters of which Slack makes mentions and links.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slackMessage(m Message) slackPayload {
	link := slackText{"mrkdwn", "*<" + m.URL + "|" + m.headline() + ">*"}
	payload := slackPayload{Text: m.headline(), Blocks: []slackBlock{{Type: "section", ID: m.ID.Hex(), Text: link}}}
	for _, line := range append([]string{m.facts()}, m.lines()...) {
		payload.Blocks = append(payload.Blocks, slackBlock{Type: "section", Text: slackText{"plain_text", slackEscapes.Replace(line)}})
	}
	return payload
}
