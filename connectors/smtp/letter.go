package smtp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"io"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/internal/bind"
)

// letter is the part of a config that makes a message from an effect.
type letter struct {
	from                 *mail.Address
	to, cc, bcc, replyTo []bind.Template
	subject, text, html  bind.Template
}

type message struct {
	id         string
	recipients []string
	data       bytes.Buffer
}

// bareAddress leaves out quoted local parts and source routes, which could
// carry a second address or a parameter into the RCPT command.
// It is compiled on first use, since that would double the start-up time of every command.
var bareAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[^\s\pC<>()\[\]{},;:\\"@%!]{1,64}@[\pL\pM\pN.-]{1,253}$`)
})

// maxAddress keeps an address within the 998 characters of a header's line.
const maxAddress = 900

func parseAddress(text string) (*mail.Address, error) {
	address, err := mail.ParseAddress(text)
	if err != nil || strings.ContainsFunc(text+address.Name, unicode.IsControl) ||
		!bareAddress().MatchString(address.Address) || len(address.String()) > maxAddress {
		return nil, errors.New("not exactly one plain address")
	}
	return address, nil
}

// inAddress keeps a value that is only a part of an entry from changing the entry's structure.
func inAddress(_, value string) (string, error) {
	if strings.ContainsAny(value, `<>(),;:"\`) {
		return "", errors.New("the value would change the structure of the address")
	}
	return value, nil
}

func inHTML(_, value string) (string, error) { return html.EscapeString(value), nil }

func (l letter) domain() string {
	_, domain, _ := strings.Cut(l.from.Address, "@")
	return domain
}

func (l letter) write(effect connectors.Effect, now time.Time) (*message, error) {
	v := bind.Effect(effect)
	m := &message{id: "<" + effect.EffectID.Hex() + "@" + l.domain() + ">"}
	m.header("Message-ID", m.id)
	m.header("Date", now.Format(time.RFC1123Z))
	m.header("From", l.from.String())
	to, toErr := m.addresses("To", l.to, v)
	cc, ccErr := m.addresses("Cc", l.cc, v)
	bcc, bccErr := m.addresses("", l.bcc, v)
	_, replyErr := m.addresses("Reply-To", l.replyTo, v)
	subject, subjectErr := l.subject.Text(v, nil)
	text, textErr := l.text.Text(v, nil)
	page, pageErr := l.html.Text(v, inHTML)
	if err := cmp.Or(toErr, ccErr, bccErr, replyErr, subjectErr, textErr, pageErr); err != nil {
		return nil, err
	}
	m.recipients = slices.Compact(slices.Sorted(slices.Values(slices.Concat(to, cc, bcc))))
	if len(m.recipients) == 0 || strings.ContainsFunc(subject, unicode.IsControl) {
		return nil, errors.New("the mail has no recipient, or a control character in its subject")
	}
	m.header("Subject", encodeSubject(subject))
	m.header("MIME-Version", "1.0")
	return m, m.body(text, page)
}

func (m *message) header(name, value string) { fmt.Fprintf(&m.data, "%s: %s\r\n", name, value) }

// addresses writes a header, unless it has no name, and gives the addresses in it.
func (m *message) addresses(header string, templates []bind.Template, v bind.Values) (bare []string, err error) {
	var shown []string
	for _, t := range templates {
		escape := inAddress
		if len(t) == 1 {
			escape = nil
		}
		text, err := t.Text(v, escape)
		if errors.Is(err, bind.ErrOmitted) {
			continue
		}
		address, parseErr := parseAddress(text)
		if err := cmp.Or(err, parseErr); err != nil {
			return nil, err
		}
		bare, shown = append(bare, address.Address), append(shown, address.String())
	}
	if header != "" && len(shown) > 0 {
		m.header(header, strings.Join(shown, ",\r\n "))
	}
	return bare, nil
}

// encodeSubject also encodes ASCII that is long or looks encoded, which package
// mime leaves alone: the first would overflow a line, and a reader would decode
// the second into words that nobody approved.
func encodeSubject(subject string) string {
	const longestPlain, bytesInWord = 200, 39
	if len(subject) <= longestPlain && isASCII(subject) && !strings.Contains(subject, "=?") {
		return subject
	}
	var words []string
	for subject != "" {
		end := min(bytesInWord, len(subject))
		for end < len(subject) && !utf8.RuneStart(subject[end]) {
			end--
		}
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(subject[:end]))+"?=")
		subject = subject[end:]
	}
	return strings.Join(words, "\r\n ")
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

func (m *message) body(text, page string) error {
	if page == "" {
		m.header("Content-Type", "text/plain; charset=utf-8")
		m.header("Content-Transfer-Encoding", "quoted-printable")
		m.data.WriteString("\r\n")
		return writePrintable(&m.data, text)
	}
	parts := multipart.NewWriter(&m.data)
	m.header("Content-Type", "multipart/alternative;\r\n boundary="+parts.Boundary())
	m.data.WriteString("\r\n")
	return cmp.Or(writePart(parts, "text/plain", text), writePart(parts, "text/html", page), parts.Close())
}

func writePart(parts *multipart.Writer, mediaType, content string) error {
	w, err := parts.CreatePart(textproto.MIMEHeader{
		"Content-Type": {mediaType + "; charset=utf-8"}, "Content-Transfer-Encoding": {"quoted-printable"},
	})
	if err != nil {
		return err
	}
	return writePrintable(w, content)
}

func writePrintable(w io.Writer, content string) error {
	encoder := quotedprintable.NewWriter(w)
	_, err := io.WriteString(encoder, content)
	return cmp.Or(err, encoder.Close())
}
