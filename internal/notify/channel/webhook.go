package channel

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

const (
	webhookWidth = 16
	// shortestSecret is the specification's 24 bytes, in base64.
	shortestSecret = 32
)

// Webhook is a receiver of Standard Webhooks.
type Webhook struct {
	URL    string     `yaml:"url"`
	Secret secret.Ref `yaml:"secret"`
	TLS    secret.TLS `yaml:"tls"`
}

func (w *Webhook) validate() error {
	if u, ok := parseURL(w.URL); !ok || u.User != nil {
		return invalid.At(errors.New("write the receiver's URL with no password in it, like https://agents.example.com/countersign"), "url")
	}
	return cmp.Or(invalid.At(w.Secret.Validate(), "secret"), invalid.At(w.TLS.Validate(), "tls"))
}

func (w *Webhook) open(secrets *secret.Reader) (Sender, error) {
	key, err := secrets.Read(w.Secret)
	if err != nil {
		return nil, invalid.At(err, "secret")
	}
	signer, err := standardwebhooks.NewWebhook(key)
	if err != nil || len(strings.TrimPrefix(key, "whsec_")) < shortestSecret {
		return nil, invalid.At(errors.New("the secret is not whsec_ and at least 24 bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)"), "secret")
	}
	secure, err := secrets.TLS(w.TLS)
	return webhook{newEndpoint(w.URL, secure), signer}, invalid.At(err, "tls")
}

type webhook struct {
	endpoint
	signer *standardwebhooks.Webhook
}

func (w webhook) Send(ctx context.Context, m Message) error {
	body, err := json.Marshal(struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      Message   `json:"data"`
	}{events.TypePrefix + string(m.Event), m.Time, m})
	if err != nil {
		return err
	}
	id, now := "msg_"+m.ID.Hex(), time.Now()
	signature, err := w.signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	header := http.Header{}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	status, err := w.post(ctx, header, body)
	// Not 400, which is how many receivers answer every message while their secret is wrong.
	if status == http.StatusUnprocessableEntity {
		return ErrDeclined
	}
	return err
}
