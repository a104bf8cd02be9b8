package smtp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/bind"
)

// The ways to protect the connection.
const (
	// StartTLS upgrades a plain connection, and gives up if the server will not.
	StartTLS = "starttls"
	// ImplicitTLS speaks TLS from the first byte, usually on port 465.
	ImplicitTLS = "tls"
	// NoTLS is for a relay on a network that is trusted.
	NoTLS = "none"
)

// Config describes one kind of mail and the server that takes it.
type Config struct {
	// Address is host:port.
	Address string `yaml:"address"`
	// Security is ImplicitTLS by default on port 465, and otherwise StartTLS.
	Security string      `yaml:"security"`
	TLS      secret.TLS  `yaml:"tls"`
	User     string      `yaml:"user"`
	Password *secret.Ref `yaml:"password"`

	// From is fixed text.
	From string `yaml:"from"`
	// To, Cc and Bcc are templates, each of which gives one address.
	To      []string `yaml:"to"`
	Cc      []string `yaml:"cc"`
	Bcc     []string `yaml:"bcc"`
	ReplyTo string   `yaml:"reply_to"`
	Subject string   `yaml:"subject"`
	Text    string   `yaml:"text"`
	// HTML is an alternative to Text, in which values are escaped.
	HTML string `yaml:"html"`
}

// Validate checks the config and reads no secret.
func (c Config) Validate() error {
	_, err := c.compile()
	return err
}

func (c Config) compile() (*Connector, error) {
	x := bind.Compiler{Names: bind.Names()}
	host, port, err := net.SplitHostPort(c.Address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" {
		x.Check(errors.New("write the server's host and port, like smtp.example.com:587"), "address")
	}
	if port == "465" {
		c.Security = cmp.Or(c.Security, ImplicitTLS)
	}
	c.Security = cmp.Or(c.Security, StartTLS)
	c.checkAccess(&x, host)
	connector := &Connector{config: c, host: host, letter: c.compileLetter(&x)}
	return connector, x.Err
}

func (c Config) checkAccess(x *bind.Compiler, host string) {
	ip, _ := netip.ParseAddr(host)
	switch {
	case !slices.Contains([]string{StartTLS, ImplicitTLS, NoTLS}, c.Security):
		x.Check(fmt.Errorf("%q is not a choice; the choices are: starttls, tls, none", c.Security), "security")
	case (c.User == "") != (c.Password == nil):
		x.Check(errors.New("to sign in, give both user and password"), "user")
	case c.Password != nil && c.Security == NoTLS && host != "localhost" && !ip.IsLoopback():
		x.Check(errors.New("the password would cross the network in the clear; use starttls or tls"), "security")
	case c.Password != nil:
		x.Check(c.Password.Validate(), "password")
	}
	x.Check(c.TLS.Validate(), "tls")
}

func (c Config) compileLetter(x *bind.Compiler) letter {
	from, err := parseAddress(c.From)
	if err != nil {
		x.Check(errors.New("write one fixed address, like Billing <billing@example.com>"), "from")
	}
	l := letter{
		from: from, to: compileAddresses(x, c.To, "to"), cc: compileAddresses(x, c.Cc, "cc"), bcc: compileAddresses(x, c.Bcc, "bcc"),
		subject: x.Template(c.Subject, "subject"), text: x.Template(c.Text, "text"), html: x.Template(c.HTML, "html"),
	}
	if c.ReplyTo != "" {
		l.replyTo = compileAddresses(x, []string{c.ReplyTo}, "reply_to")
	}
	switch {
	case len(c.To) == 0:
		x.Check(errors.New(`missing; list the recipients, like ["{action.email}"]`), "to")
	case c.Subject == "":
		x.Check(errors.New("missing; write the mail's subject"), "subject")
	case c.Text == "":
		x.Check(errors.New("missing; write the mail's text"), "text")
	}
	return l
}

func compileAddresses(x *bind.Compiler, sources []string, key string) []bind.Template {
	templates := make([]bind.Template, len(sources))
	for i, source := range sources {
		templates[i] = x.Template(source, key, strconv.Itoa(i))
		_, asPart := parseAddress(templates[i].Sample("x"))
		_, asWhole := parseAddress(templates[i].Sample("x@example.com"))
		if asPart != nil && asWhole != nil {
			x.Check(fmt.Errorf("%q is not one address; give each recipient an entry of its own", source), key, strconv.Itoa(i))
		}
	}
	return templates
}
