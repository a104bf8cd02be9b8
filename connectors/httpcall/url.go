package httpcall

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"countersign.example/countersign/internal/bind"
)

var originPart = regexp.MustCompile(`^https?://[^/?#]*`)

// parseURL checks a URL template. Its scheme, host and port are fixed text.
func parseURL(source string, names []string) (origin *url.URL, t bind.Template, err error) {
	prefix := originPart.FindString(source)
	switch {
	case prefix == "":
		return nil, nil, errors.New("write a URL that starts with https:// or http://")
	case strings.Contains(prefix, "@"):
		return nil, nil, errors.New("the URL holds a user or password; move them to auth.basic")
	case strings.Contains(prefix, "{"):
		return nil, nil, errors.New("the host is fixed; values can stand only in the path and the query")
	}
	if origin, err = url.Parse(prefix); err != nil || origin.Hostname() == "" {
		return nil, nil, errors.New("the URL has no valid host and port")
	}
	if t, err = bind.ParseTemplate(source, names); err != nil {
		return nil, nil, err
	}
	sample := t.Sample("x")
	if _, err := url.Parse(sample); err != nil || strings.ContainsAny(sample, " #") {
		return nil, nil, errors.New("the URL has a space, a # or a stray %; write them as %20, %23 and %25")
	}
	return origin, t, nil
}

// escapeURL keeps a value inside its path segment or query parameter.
func escapeURL(before, value string) (string, error) {
	if strings.Contains(before, "?") {
		return url.QueryEscape(value), nil
	}
	// Some servers decode %2F before they resolve a path, and some drop what
	// follows a semicolon, so escaping alone would not keep "../x" in its place.
	for segment := range strings.SplitSeq(strings.ReplaceAll(value, `\`, "/"), "/") {
		if name, _, _ := strings.Cut(segment, ";"); name == "" || name == "." || name == ".." {
			return "", errors.New("the value would change the structure of the path")
		}
	}
	return url.PathEscape(value), nil
}
