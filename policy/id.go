package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign.example/countersign/internal/expr"
)

// idTemplate derives an operation's id. Different values always give different
// ids, since a value cannot hold the character that ends it.
type idTemplate struct {
	template *expr.Template
	reserved string
}

var betweenValues = regexp.MustCompile(`\}([^{]*)\{`)

func parseID(source string) (*idTemplate, error) {
	if source == "" {
		return nil, nil
	}
	if !strings.Contains(source, "{") || strings.Contains(source, "{{") {
		return nil, errors.New("an id is text with values from the action in braces, such as refund/{action.order}")
	}
	template, err := expr.ParseTemplate(source, varAction)
	t := &idTemplate{template: template, reserved: "%/"}
	for _, match := range betweenValues.FindAllStringSubmatch(source, -1) {
		first, _ := utf8.DecodeRuneInString(match[1])
		if !strings.ContainsRune("/-_.:,;@#+=~|", first) {
			return nil, errors.New("two values in an id could run together; follow the first with a separator such as / or -")
		}
		t.reserved += string(first)
	}
	return t, err
}

func (t *idTemplate) escape(_, value string) (string, error) {
	if value == "" {
		return "", errors.New("the value is empty")
	}
	var out strings.Builder
	for _, r := range value {
		if unicode.IsPrint(r) && r != ' ' && !strings.ContainsRune(t.reserved, r) {
			out.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&out, "%%%02X", b)
		}
	}
	return out.String(), nil
}
