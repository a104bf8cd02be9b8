// Package channel delivers one message to Slack, by mail or to a Standard Webhooks receiver.
//
// Users' text goes out only as inert text in a body, and no error holds an
// address, a secret or anything that the other side said.
package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/invalid"
)

// Config is one entry of a project's notifications. It sets exactly one of Slack, Email and Webhook.
type Config struct {
	Events []Event `yaml:"events"`
	// Tiers limits the channel to operations of these tiers.
	Tiers []string `yaml:"tiers"`
	// Summary lets the operation's id and summary out.
	Summary bool `yaml:"summary"`

	Slack   *Slack   `yaml:"slack"`
	Email   *Email   `yaml:"email"`
	Webhook *Webhook `yaml:"webhook"`
}

// Sender delivers messages. It is safe for concurrent use.
type Sender interface {
	// Send tries once. The error is a *Failure, or ErrDeclined.
	Send(ctx context.Context, m Message) error
}

// ErrDeclined means that the receiver works, and will never take this one message.
var ErrDeclined = errors.New("the receiver declined the message")

// Failure is a try that should be repeated.
type Failure struct {
	Cause string
	// Refused is true if the other side said no, perhaps to what the message holds.
	Refused bool
	// After is how long the other side asked to be left alone.
	After time.Duration
}

func (f *Failure) Error() string { return f.Cause }

type medium interface {
	validate() error
	open(*secret.Reader) (Sender, error)
}

func (c Config) medium() (key string, m medium, err error) {
	switch {
	case c.Slack != nil && c.Email == nil && c.Webhook == nil:
		return "slack", c.Slack, nil
	case c.Slack == nil && c.Email != nil && c.Webhook == nil:
		return "email", c.Email, nil
	case c.Slack == nil && c.Email == nil && c.Webhook != nil:
		return "webhook", c.Webhook, nil
	}
	return "", nil, errors.New("a channel needs exactly one of slack, email and webhook")
}

// Validate checks the config and reads no secret. checkTier refuses a tier that the policy lacks.
func (c Config) Validate(checkTier func(string) error) error {
	const choices = "review_needed, escalated, outcome_unknown, settled"
	if len(c.Events) == 0 {
		return errors.New("list the channel's events; the events are: " + choices)
	}
	for i, event := range c.Events {
		if headlines[event] == "" {
			return invalid.At(fmt.Errorf("%q is not an event; the events are: %s", event, choices), "events", strconv.Itoa(i))
		}
	}
	for i, tier := range c.Tiers {
		if err := checkTier(tier); err != nil {
			return invalid.At(err, "tiers", strconv.Itoa(i))
		}
	}
	key, m, err := c.medium()
	if err != nil {
		return err
	}
	return invalid.At(m.validate(), key)
}

// Open reads the secrets of a valid config, with paths relative to dir. It makes no connection.
func (c Config) Open(dir string) (Sender, error) {
	key, m, err := c.medium()
	if err != nil {
		return nil, err
	}
	sender, err := m.open(&secret.Reader{Dir: dir})
	return sender, invalid.At(err, key)
}

// Wants reports whether an event of an operation in this tier is routed to the channel.
func (c Config) Wants(event Event, tier string) bool {
	return slices.Contains(c.Events, event) && (len(c.Tiers) == 0 || slices.Contains(c.Tiers, tier))
}

// Width is how many messages may be under way at once. People read theirs in order.
func (c Config) Width() int {
	if c.Webhook != nil {
		return webhookWidth
	}
	return 1
}
