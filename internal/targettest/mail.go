package targettest

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
)

// HangUpAfterYes makes the mail server say 250 and close the connection at once.
const HangUpAfterYes conformance.Fault = 100

const mailPassword = "open-sesame-2525"

// Mail is an SMTP server that wants a sign-in. It refuses the recipient nobody@
// for good and later@ for now.
type Mail struct {
	faults
	settings string
	over     <-chan struct{}

	mu      sync.Mutex
	letters []Letter
}

// Letter is a mail that the server took.
type Letter struct {
	Recipients []string
	Data       string
	Encrypted  bool
}

// NewMail starts the server with security "starttls", "tls" or "none".
func NewMail(t testing.TB, security string) *Mail {
	t.Helper()
	// A test server is the standard library's only source of a certificate for loopback.
	donor := httptest.NewTLSServer(http.NotFoundHandler())
	donor.Close()
	config := &tls.Config{Certificates: donor.TLS.Certificates, MinVersion: tls.VersionTLS12}
	l := listen(t)
	m := &Mail{over: t.Context().Done(), settings: fmt.Sprintf(`address: %q, tls: {ca: %q}, user: mailer, password: {file: %q}`,
		l.Addr(), Authority(t, donor), File(t, mailPassword+"\r\n"))}
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return &mailSession{server: m, conn: c}, nil }))
	server.AllowInsecureAuth, server.EnableSMTPUTF8, server.ErrorLog = true, true, log.New(io.Discard, "", 0)
	switch security {
	case "starttls":
		server.TLSConfig = config
	case "tls":
		l = tls.NewListener(l, config)
	}
	go func() { _ = server.Serve(l) }()
	m.stop = func() { _ = l.Close() }
	return m
}

// Settings are the members of an smtp config that reach this server.
func (m *Mail) Settings() string { return m.settings }

// Letters are the mails taken so far.
func (m *Mail) Letters() []Letter {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.letters)
}

// Count is how many mails have the effect's Message-ID.
func (m *Mail) Count(id events.Digest) int {
	return len(slices.DeleteFunc(m.Letters(), func(l Letter) bool { return !strings.Contains(l.Data, "Message-ID: <"+id.Hex()+"@") }))
}

type mailSession struct {
	server     *Mail
	conn       *smtp.Conn
	signedIn   bool
	recipients []string
}

func (s *mailSession) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *mailSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.signedIn = user == "mailer" && password == mailPassword; !s.signedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *mailSession) Mail(string, *smtp.MailOptions) error {
	if !s.signedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	switch {
	case strings.HasPrefix(to, "nobody@"):
		return &smtp.SMTPError{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 1, 1}, Message: "No such user"}
	case strings.HasPrefix(to, "later@"):
		return &smtp.SMTPError{Code: 450, EnhancedCode: smtp.EnhancedCode{4, 2, 1}, Message: "Try later"}
	}
	s.recipients = append(s.recipients, to)
	return nil
}

func (s *mailSession) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	fault := s.server.strike()
	if fault == conformance.Refuse {
		return &smtp.SMTPError{Code: 554, EnhancedCode: smtp.EnhancedCode{5, 7, 1}, Message: "Rejected"}
	}
	_, encrypted := s.conn.TLSConnectionState()
	s.server.mu.Lock()
	s.server.letters = append(s.server.letters, Letter{s.recipients, string(data), encrypted})
	s.server.mu.Unlock()
	switch fault {
	case conformance.Healthy:
		return nil
	case conformance.Stall:
		<-s.server.over
	case HangUpAfterYes:
		_, err = io.WriteString(s.conn.Conn(), "250 2.0.0 Queued\r\n")
	default:
	}
	return errors.Join(err, s.conn.Conn().Close())
}

func (s *mailSession) Reset() { s.recipients = nil }

func (s *mailSession) Logout() error { return nil }
