package bind

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/internal/invalid"
)

// Template is text with expressions in braces, in the syntax of expr.Template.
type Template []segment

type segment struct {
	literal string
	value   *Expression
}

// ParseTemplate checks a template.
func ParseTemplate(source string, names []string) (Template, error) {
	var t Template
	err := expr.Scan(source,
		func(literal string) { t = append(t, segment{literal: literal}) },
		func(inner string) error {
			value, err := Compile(inner, names)
			if err == nil && value == nil {
				err = fmt.Errorf("%q has empty braces; write {{ for a brace", source)
			}
			t = append(t, segment{value: value})
			return err
		})
	return t, err
}

// Text fills the template. A nil escaper leaves values as they are.
// Only a template that is one optional value and nothing else gives ErrOmitted.
func (t Template) Text(v Values, escape expr.Escaper) (string, error) {
	var out strings.Builder
	for _, s := range t {
		if s.value == nil {
			out.WriteString(s.literal)
			continue
		}
		text, err := s.value.Text(v)
		if errors.Is(err, ErrOmitted) && len(t) > 1 {
			return "", errors.New("an optional value is missing from the middle of a text")
		}
		if err == nil && escape != nil {
			text, err = escape(out.String(), text)
		}
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

// JSON fills the template. One that is a single expression keeps the type of its value.
func (t Template) JSON(v Values) (jsontext.Value, error) {
	if len(t) == 1 && t[0].value != nil {
		return t[0].value.JSON(v)
	}
	text, err := t.Text(v, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(text)
}

// Each compiles every entry of a map, and places an error at its key.
func Each[S, T any](sources map[string]S, names []string, compile func(S, []string) (T, error)) (map[string]T, error) {
	out := make(map[string]T, len(sources))
	for _, key := range slices.Sorted(maps.Keys(sources)) {
		compiled, err := compile(sources[key], names)
		if err != nil {
			return nil, invalid.At(err, key)
		}
		out[key] = compiled
	}
	return out, nil
}

// Texts fills each template, leaves out those that are omitted and hands the rest to set.
func Texts(templates map[string]Template, v Values, set func(name, text string)) error {
	for name, t := range templates {
		switch text, err := t.Text(v, nil); {
		case err == nil:
			set(name, text)
		case !errors.Is(err, ErrOmitted):
			return err
		}
	}
	return nil
}

// Sample is the template with every expression replaced by the same text.
func (t Template) Sample(text string) string {
	var out strings.Builder
	for _, s := range t {
		if s.value != nil {
			out.WriteString(text)
		}
		out.WriteString(s.literal)
	}
	return out.String()
}
