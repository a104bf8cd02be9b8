package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
)

// browser is a reviewer who is signed in to the inbox. It fetches pages and does not draw them.
type browser struct {
	*site
	base string
	http *http.Client
}

func (s *site) signIn(name string) *browser {
	b := &browser{site: s, base: s.address().HTTP, http: &http.Client{Jar: must(cookiejar.New(nil))}}
	b.post(must(url.Parse(strings.TrimSpace(s.cli("link", "--as", name)))).Path, nil)
	return b
}

func (b *browser) get(path string) string {
	return fetch(b.http, must(http.NewRequestWithContext(b.ctx, http.MethodGet, b.base+path, nil)))
}

func (b *browser) post(path string, form url.Values) string {
	request := must(http.NewRequestWithContext(b.ctx, http.MethodPost, b.base+path, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Origin", b.base)
	return fetch(b.http, request)
}

func fetch(c *http.Client, request *http.Request) string {
	response, err := c.Do(request)
	check(err)
	defer response.Body.Close() //nolint:errcheck // It is only read.
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		check(fmt.Errorf("%s %s: %s\n%.2000s", request.Method, request.URL.Path, response.Status, body))
	}
	return string(body)
}
