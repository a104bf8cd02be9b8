package expr

import (
	"fmt"
	"strings"
)

// Template is text with expressions in braces: "refund/{action.order}".
// "{{" stands for a brace.
type Template struct{ parts []part }

type part struct {
	literal string
	expr    *Expr
}

// ParseTemplate checks a template whose expressions may use the named variables.
func ParseTemplate(source string, variables ...string) (*Template, error) {
	t := &Template{}
	err := Scan(source,
		func(literal string) { t.parts = append(t.parts, part{literal: literal}) },
		func(inner string) error {
			e, err := Compile(inner, variables...)
			t.parts = append(t.parts, part{literal: inner, expr: e})
			return err
		})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Scan hands over a template's pieces of text and the sources of its expressions, in order.
func Scan(source string, text func(string), expression func(string) error) error {
	for rest := source; rest != ""; {
		literal, after, found := strings.Cut(rest, "{")
		if literal != "" {
			text(literal)
		}
		if !found {
			break
		}
		if escaped, ok := strings.CutPrefix(after, "{"); ok {
			text("{")
			rest = escaped
			continue
		}
		inner, after, closed := strings.Cut(after, "}")
		if !closed {
			return fmt.Errorf("%q has a { with no }", source)
		}
		if err := expression(inner); err != nil {
			return err
		}
		rest = after
	}
	return nil
}

// Escaper makes a value safe for the place that it fills, or refuses it.
// It is given the text rendered so far.
type Escaper func(before, value string) (string, error)

// Render fills the template. A nil escaper leaves values as they are.
func (t *Template) Render(vars Vars, escape Escaper) (string, error) {
	var out strings.Builder
	for _, p := range t.parts {
		text, err := p.render(vars, out.String(), escape)
		if err != nil {
			return "", fmt.Errorf("{%s}: %w", p.literal, err)
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

func (p part) render(vars Vars, before string, escape Escaper) (string, error) {
	if p.expr == nil {
		return p.literal, nil
	}
	value, err := p.expr.Eval(vars)
	if err != nil {
		return "", err
	}
	text, err := Text(value)
	if err != nil || escape == nil {
		return text, err
	}
	return escape(before, text)
}
