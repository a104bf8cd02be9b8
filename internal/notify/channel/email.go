package channel

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/connectors/smtp"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// Email is a mail server and fixed recipients. The members mean what they do in smtp.Config.
type Email struct {
	Address  string      `yaml:"address"`
	Security string      `yaml:"security"`
	TLS      secret.TLS  `yaml:"tls"`
	User     string      `yaml:"user"`
	Password *secret.Ref `yaml:"password"`
	From     string      `yaml:"from"`
	To       []string    `yaml:"to"`
}

// letter is the action from which the mail connector writes a message.
type letter struct {
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

func (e *Email) connector() smtp.Config {
	return smtp.Config{
		Address: e.Address, Security: e.Security, TLS: e.TLS, User: e.User, Password: e.Password, From: e.From, To: e.To,
		Subject: "{action.subject}", Text: "{action.text}",
	}
}

func (e *Email) validate() error {
	if len(e.To) == 0 {
		return invalid.At(errors.New("missing; list the recipients, like [reviewers@example.com]"), "to")
	}
	for i, to := range e.To {
		if strings.ContainsAny(to, "{}") {
			return invalid.At(errors.New("a notification's recipients are fixed; write an address with no braces"), "to", strconv.Itoa(i))
		}
	}
	return e.connector().Validate()
}

func (e *Email) open(secrets *secret.Reader) (Sender, error) {
	connector, err := smtp.New(e.connector(), secrets)
	return forPeople(func(ctx context.Context, m Message) error {
		// The link comes before anything that a requester wrote.
		text := append([]string{m.facts(), "", m.URL, ""}, m.lines()...)
		action, err := json.Marshal(letter{Subject: "[Countersign] " + m.headline(), Text: strings.Join(text, "\n") + "\n"})
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		switch result := connector.Call(ctx, connectors.Effect{EffectID: m.ID, Action: action}); {
		case result.Outcome == events.Succeeded:
			return nil
		case result.Status != 0:
			return &Failure{Cause: fmt.Sprintf("the mail server answered %d", result.Status), Refused: result.Status >= 500}
		default:
			return &Failure{Cause: "the mail was not taken: " + result.Class}
		}
	}), err
}
