package smtp_test

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/connectors/smtp"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targettest"
)

const (
	usual  = `to: "{action.to}", subject: "{action.subject}", text: "Hello"`
	action = `{"to":"ada@example.com","subject":"Your refund"}`
)

func connect(t *testing.T, server *targettest.Mail, settings string) *smtp.Connector {
	config := targettest.Parse(t, fmt.Sprintf(`smtp: {%s, from: "Billing <billing@example.com>", %s}`, server.Settings(), settings))
	connector, err := smtp.New(*config.SMTP, &secret.Reader{})
	if err != nil {
		t.Fatal(err)
	}
	return connector
}

func TestConformance(t *testing.T) {
	for _, security := range []string{smtp.StartTLS, smtp.ImplicitTLS, smtp.NoTLS} {
		t.Run(security, func(t *testing.T) {
			conformance.Run(t, func(t *testing.T) conformance.Rig {
				server := targettest.NewMail(t, security)
				return conformance.Rig{Connector: connect(t, server, usual+", security: "+security), Action: []byte(action), Inject: server.Inject, Count: server.Count}
			})
		})
	}
}

func TestAHangUpAfterTheYesIsASuccess(t *testing.T) {
	server := targettest.NewMail(t, smtp.StartTLS)
	server.Inject(targettest.HangUpAfterYes)
	effect := targettest.Effect(action)
	r := connect(t, server, usual).Call(t.Context(), effect)
	if r.Outcome != events.Succeeded || r.ExternalID != "<"+effect.EffectID.Hex()+"@example.com>" || server.Fired() != 1 || !server.Letters()[0].Encrypted {
		t.Errorf("got %+v", r)
	}
}

func TestNothingIsSentToAServerThatWillNotEncrypt(t *testing.T) {
	server := targettest.NewMail(t, smtp.NoTLS)
	if r := connect(t, server, usual).Call(t.Context(), targettest.Effect(action)); r.Outcome != events.FailedBeforeSend || len(server.Letters()) != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestOneRefusedRecipientStopsTheWholeMail(t *testing.T) {
	server := targettest.NewMail(t, smtp.StartTLS)
	for cc, want := range map[string]string{"nobody@example.com": "550 5.1.1 false", "later@example.com": "450 4.2.1 true"} {
		r := connect(t, server, usual+", cc: "+cc).Call(t.Context(), targettest.Effect(action))
		if got := fmt.Sprint(r.Status, " ", r.VendorCode, " ", r.NotProcessed); r.Outcome != events.FailedAfterSend || got != want || len(server.Letters()) != 0 {
			t.Errorf("%s gave %+v", cc, r)
		}
	}
}

func TestValuesCannotAddAHeaderOrARecipient(t *testing.T) {
	server := targettest.NewMail(t, smtp.StartTLS)
	connector := connect(t, server, usual+`, cc: "{action.?name.orValue('Desk')} <desk@example.com>"`)
	for _, action := range []string{
		`{"subject":"s","to":"a@example.com, b@example.com"}`,
		`{"subject":"s","to":["a@example.com","b@example.com"]}`,
		`{"subject":"s","to":"a@example.com\r\nBcc: b@example.com"}`,
		`{"subject":"s","to":"\"a> NOTIFY=NEVER <b\"@example.com"}`,
		`{"subject":"s","to":"b%example.org@example.com"}`,
		`{"subject":"s","to":"a@example.com","name":"b@example.com ("}`,
		`{"subject":"s\nBcc: b@example.com","to":"a@example.com"}`,
		`{"subject":"s"}`,
	} {
		if r := connector.Call(t.Context(), targettest.Effect(action)); r.Class != "bad-action" || len(server.Letters()) != 0 {
			t.Fatalf("%s gave %+v", action, r)
		}
	}
}

func TestTheMailReadsAsApproved(t *testing.T) {
	const text = "<b>Grüße</b>\n.\r\nMAIL FROM:<x@example.com>\n"
	for _, subject := range []string{"Plain", "払い戻し " + strings.Repeat("é", 600), strings.Repeat("x", 2000), "=?utf-8?q?Other?="} {
		server := targettest.NewMail(t, smtp.StartTLS)
		action, _ := json.Marshal(map[string]string{"subject": subject, "text": text})
		r := connect(t, server, `to: ["Zoë <zoë@example.com>", "{action.?also}"], bcc: audit@example.com, reply_to: desk@example.com,
			subject: "{action.subject}", text: "{action.text}", html: "<p>{action.text}</p>"`).Call(t.Context(), conformance.Effect(action))
		if r.Outcome != events.Succeeded {
			t.Fatalf("got %+v", r)
		}
		letter := server.Letters()[0]
		message, err := mail.ReadMessage(strings.NewReader(letter.Data))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject")); got != subject {
			t.Errorf("the subject reads %q, want %q", got, subject)
		}
		if !slices.Equal(letter.Recipients, []string{"audit@example.com", "zoë@example.com"}) || strings.Contains(letter.Data, "audit@") {
			t.Errorf("the mail went to %q, or shows its blind copy", letter.Recipients)
		}
		_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
		parts := multipart.NewReader(message.Body, params["boundary"])
		for _, want := range []string{"<b>Grüße</b>\r\n.\r\nMAIL FROM:<x@example.com>\r\n", "<p>&lt;b&gt;Grüße"} {
			part, err := parts.NextPart()
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := io.ReadAll(part); !strings.HasPrefix(string(got), want) {
				t.Errorf("a part reads %q, want %q", got, want)
			}
		}
	}
}
