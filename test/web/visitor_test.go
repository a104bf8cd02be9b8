package web_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// reply is an HTTP response, read in full.
type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func send(t *testing.T, c *http.Client, method, url, body string, headers ...string) reply {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := c.Do(request)
	if err != nil {
		t.Errorf("%s %s: %v", method, url, err)
		return reply{t: t}
	}
	defer response.Body.Close()
	return reply{t, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// is checks the status, and that the body holds each text, or lacks it if it starts with "!".
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("the status is %d, not %d: %s", r.status, status, r.body)
	}
	for _, text := range texts {
		if text, lacks := strings.CutPrefix(text, "!"); strings.Contains(r.body, text) == lacks {
			r.t.Fatalf("the presence of %q should be %t in: %s", text, !lacks, r.body)
		}
	}
	return r
}

func (r reply) find(pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.body)
	if match == nil {
		r.t.Fatalf("nothing matches %s in: %s", pattern, r.body)
	}
	return html.UnescapeString(match[1])
}

func (r reply) field(name string) string {
	r.t.Helper()
	return r.find(`name="` + name + `" value="([^"]*)"`)
}

// visitor is a browser with no scripts.
type visitor struct {
	t      *testing.T
	base   string
	client *http.Client
}

func (s *site) visitor() *visitor {
	// Without keep-alives no spare connection delays a shutdown.
	return &visitor{s.t, s.HTTP, &http.Client{Jar: must(cookiejar.New(nil)), Transport: &http.Transport{DisableKeepAlives: true}}}
}

func (s *site) link(name string) string { return must(url.Parse(s.cli("link --as " + name))).Path }

// as signs in with a one-time link.
func (s *site) as(name string) *visitor {
	s.t.Helper()
	v := s.visitor()
	v.post(s.link(name)).is(http.StatusOK, `id="me">`+name)
	return v
}

// at is the same browser reaching another copy of the service.
func (v *visitor) at(base string) *visitor { return &visitor{v.t, base, v.client} }

func (v *visitor) get(path string) reply {
	v.t.Helper()
	return send(v.t, v.client, http.MethodGet, v.base+path, "")
}

const formType = "application/x-www-form-urlencoded"

func encode(fields ...string) string {
	form := url.Values{}
	for pair := range slices.Chunk(fields, 2) {
		form.Set(pair[0], pair[1])
	}
	return form.Encode()
}

func (v *visitor) post(path string, fields ...string) reply {
	v.t.Helper()
	return send(v.t, v.client, http.MethodPost, v.base+path, encode(fields...), "Content-Type", formType, "Sec-Fetch-Site", "same-origin")
}

// submit sends a form with the session's token, for version 1 unless the fields say otherwise.
func (v *visitor) submit(path string, fields ...string) reply {
	v.t.Helper()
	return v.post(path, append([]string{"form", v.get(queue).field("form"), "version", "1"}, fields...)...)
}
