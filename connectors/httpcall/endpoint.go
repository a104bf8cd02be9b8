package httpcall

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/invalid"
)

// Request says how to build a request from an effect. The connector and the verifier share it.
type Request struct {
	URL     string            `yaml:"url"`
	Method  string            `yaml:"method"`
	Headers map[string]string `yaml:"headers"`
	// JSON is a body of any shape whose strings are templates.
	JSON jsontext.Value `yaml:"json"`
	// Form is a form-encoded body whose values are templates.
	Form map[string]string `yaml:"form"`
	Auth Auth              `yaml:"auth"`
	TLS  secret.TLS        `yaml:"tls"`
}

// Endpoint is a compiled Request. It talks to one origin and no other.
type Endpoint struct {
	config  Request
	origin  *url.URL
	url     bind.Template
	headers map[string]bind.Template
	json    bind.Document
	form    map[string]bind.Template

	credentials http.Header
	pool        *pool
}

// Compile checks the request, which may use the named variables and methods.
// The first method is the default. It reads no secret.
func (r Request) Compile(names []string, methods ...string) (*Endpoint, error) {
	r.Method = cmp.Or(strings.ToUpper(r.Method), methods[0])
	switch {
	case !slices.Contains(methods, r.Method):
		return nil, invalid.At(fmt.Errorf("%q is not allowed here; the methods are: %s", r.Method, strings.Join(methods, ", ")), "method")
	case r.JSON != nil && r.Form != nil:
		return nil, invalid.At(errors.New("a request has one body; choose json or form"), "form")
	}
	e := &Endpoint{config: r}
	var urlErr, headersErr, jsonErr, formErr error
	e.origin, e.url, urlErr = parseURL(r.URL, names)
	e.headers, headersErr = bind.Each(r.Headers, names, bind.ParseTemplate)
	e.form, formErr = bind.Each(r.Form, names, bind.ParseTemplate)
	if r.JSON != nil {
		e.json, jsonErr = bind.ParseDocument(r.JSON, names)
	}
	return e, cmp.Or(invalid.At(urlErr, "url"), invalid.At(cmp.Or(checkHeaders(r.Headers), headersErr), "headers"),
		invalid.At(jsonErr, "json"), invalid.At(formErr, "form"),
		invalid.At(r.Auth.validate(), "auth"), invalid.At(r.TLS.Validate(), "tls"))
}

func checkHeaders(headers map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		err := checkHeaderName(name)
		if strings.EqualFold(name, "Authorization") {
			err = errors.New("credentials do not belong in the config; use auth: {bearer: {env: NAME}}")
		}
		if err != nil {
			return invalid.At(err, name)
		}
	}
	return nil
}

// Open reads the endpoint's secrets. It makes no connection.
func (e *Endpoint) Open(secrets *secret.Reader) error {
	tlsConfig, err := secrets.TLS(e.config.TLS)
	if err != nil {
		return invalid.At(err, "tls")
	}
	e.pool = newPool(e.origin, tlsConfig)
	e.credentials, err = e.config.Auth.read(secrets)
	return invalid.At(err, "auth")
}

// Close drops idle connections and lets requests in flight finish.
func (e *Endpoint) Close() { e.pool.close() }

// Message is a request with its values filled in.
type Message struct {
	URL    *url.URL
	Header http.Header
	Body   []byte
}

// Fill builds the message for one effect. Its error can quote the action.
func (e *Endpoint) Fill(v bind.Values) (Message, error) {
	m := Message{Header: http.Header{"User-Agent": {"countersign"}, "Accept": {"application/json"}}}
	address, err := e.url.Text(v, escapeURL)
	if err != nil {
		return m, err
	}
	if m.URL, err = url.Parse(address); err != nil {
		return m, err
	}
	if err := e.fillBody(&m, v); err != nil {
		return m, err
	}
	var badHeader error
	err = bind.Texts(e.headers, v, func(name, text string) {
		if strings.ContainsFunc(text, unicode.IsControl) {
			badHeader = errors.New("a header's value holds a control character")
		}
		m.Header.Set(name, text)
	})
	return m, cmp.Or(err, badHeader)
}

func (e *Endpoint) fillBody(m *Message, v bind.Values) (err error) {
	switch {
	case e.json != nil:
		m.Header.Set("Content-Type", "application/json")
		m.Body, err = e.json(v)
	case e.config.Form != nil:
		m.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		form := url.Values{}
		err = bind.Texts(e.form, v, form.Set)
		m.Body = []byte(form.Encode())
	}
	return err
}

// Serves reports whether u has the endpoint's scheme, host and port.
func (e *Endpoint) Serves(u *url.URL) bool {
	return u.Scheme == e.origin.Scheme && u.User == nil && strings.EqualFold(hostPort(u), hostPort(e.origin))
}

// Send writes the message at most once and follows no redirect.
// Its error wraps ErrNotSent only if no byte of the request was written.
func (e *Endpoint) Send(ctx context.Context, m Message) (Response, error) {
	if !e.Serves(m.URL) {
		return Response{}, fmt.Errorf("%w: the URL is on another host", ErrNotSent)
	}
	req, err := http.NewRequestWithContext(ctx, e.config.Method, m.URL.String(), bytes.NewReader(m.Body))
	if err != nil {
		return Response{}, errors.Join(ErrNotSent, err)
	}
	maps.Copy(req.Header, m.Header)
	maps.Copy(req.Header, e.credentials)
	return e.pool.exchange(req)
}
