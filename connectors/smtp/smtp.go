// Package smtp is the connector for mail.
//
// A server delivers nothing before the final dot, so a failure until then is
// safe to retry. Between the dot and the server's answer the outcome is unknown,
// and after a 250 nothing undoes the success. A mail goes to all of its
// recipients or to none. Values from the action cannot add a header or a recipient.
package smtp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/emersion/go-sasl"
	gosmtp "github.com/emersion/go-smtp"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// quitTimeout bounds the goodbye, which can no longer change the outcome.
const quitTimeout = time.Second

// closingChannel is the reply of a server that is going away, whatever it was doing.
const closingChannel = 421

// Connector submits one mail for each effect, on a connection of its own.
type Connector struct {
	config   Config
	host     string
	letter   letter
	tls      *tls.Config
	password string
}

// New checks the config and reads its secrets. It makes no connection.
func New(config Config, secrets *secret.Reader) (*Connector, error) {
	c, err := config.compile()
	if err != nil {
		return nil, err
	}
	if c.tls, err = secrets.TLS(config.TLS); err != nil {
		return nil, invalid.At(err, "tls")
	}
	c.tls.ServerName = c.host
	if config.Password != nil {
		if c.password, err = secrets.Read(*config.Password); err != nil {
			return nil, invalid.At(err, "password")
		}
	}
	return c, nil
}

// Address implements connectors.Addresser.
func (c *Connector) Address() string { return "smtp://" + c.config.Address }

// Call implements connectors.Connector.
func (c *Connector) Call(ctx context.Context, effect connectors.Effect) events.Result {
	m, err := c.letter.write(effect, time.Now())
	if err != nil {
		return connectors.NotSent(connectors.ClassBadAction)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.config.Address)
	if err != nil {
		return connectors.NotSent(connectors.ClassUnreachable)
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	client, err := c.greet(conn)
	if err != nil {
		return beforeDot(err, connectors.ClassUnreachable)
	}
	data, err := c.submit(client, m)
	if err != nil {
		return beforeDot(err, connectors.ClassConnectionLost)
	}
	err = data.Close()
	if reply, ok := errors.AsType[*gosmtp.SMTPError](err); ok {
		return afterDot(reply, m.id)
	}
	if err != nil {
		result := connectors.Unanswered(ctx, err)
		result.ExternalID = m.id // What to look for in the server's log.
		return result
	}
	client.CommandTimeout = quitTimeout
	_ = client.Quit()
	return events.Result{Outcome: events.Succeeded, Status: 250, ExternalID: m.id}
}

func (c *Connector) greet(conn net.Conn) (client *gosmtp.Client, err error) {
	switch c.config.Security {
	case ImplicitTLS:
		client = gosmtp.NewClient(tls.Client(conn, c.tls))
	case NoTLS:
		client = gosmtp.NewClient(conn)
	default:
		if client, err = gosmtp.NewClientStartTLS(conn, c.tls); err != nil {
			return nil, err
		}
	}
	if err := client.Hello(c.letter.domain()); err != nil {
		return nil, err
	}
	switch {
	case c.config.User == "":
		return client, nil
	case client.SupportsAuth(sasl.Login) && !client.SupportsAuth(sasl.Plain):
		return client, client.Auth(sasl.NewLoginClient(c.config.User, c.password))
	}
	return client, client.Auth(sasl.NewPlainClient("", c.config.User, c.password))
}

// submit sends everything but the final dot.
func (c *Connector) submit(client *gosmtp.Client, m *message) (*gosmtp.DataCommand, error) {
	options := &gosmtp.MailOptions{Size: int64(m.data.Len()), UTF8: !isASCII(m.data.String() + strings.Join(m.recipients, ""))}
	if err := client.Mail(c.letter.from.Address, options); err != nil {
		return nil, err
	}
	for _, recipient := range m.recipients {
		if err := client.Rcpt(recipient, nil); err != nil {
			return nil, err
		}
	}
	data, err := client.Data()
	if err != nil {
		return nil, err
	}
	_, err = m.data.WriteTo(data)
	return data, err
}

func beforeDot(err error, class string) events.Result {
	reply, ok := errors.AsType[*gosmtp.SMTPError](err)
	if !ok {
		return connectors.NotSent(class)
	}
	result := refusal(reply)
	result.NotProcessed = reply.Temporary()
	return result
}

// afterDot never asks for another attempt, even on a temporary failure: a relay
// can give one when its own next hop was slow to confirm a mail that it took.
func afterDot(reply *gosmtp.SMTPError, id string) events.Result {
	result := refusal(reply)
	if reply.Code < 400 || reply.Code == closingChannel {
		result.Outcome, result.Class, result.ExternalID = events.UnknownOutcome, connectors.ClassUnclearAnswer, id
	}
	return result
}

func refusal(reply *gosmtp.SMTPError) events.Result {
	result := events.Result{Outcome: events.FailedAfterSend, Class: events.ClassExecutorFailed, Status: reply.Code}
	if code := reply.EnhancedCode; code[0] > 0 {
		result.VendorCode = fmt.Sprintf("%d.%d.%d", code[0], code[1], code[2])
	}
	return result
}
