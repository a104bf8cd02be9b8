package inbox

import (
	"fmt"
	"html"
	"html/template"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/internal/screen"
)

// This file makes the only HTML that the templates do not escape, and reveal is its only way in for users' text.

// reveal escapes text and puts a visible mark in place of each character that could hide or reorder others.
func reveal(out *strings.Builder, text string) {
	start := 0
	for i, r := range text {
		if r != '\n' && screen.Invisible(r) {
			out.WriteString(html.EscapeString(text[start:i]))
			fmt.Fprintf(out, `<mark title="An invisible character">U+%04X</mark>`, r)
			start = i + len(string(r))
		}
	}
	out.WriteString(html.EscapeString(text[start:]))
}

func trusted(out *strings.Builder) template.HTML {
	return template.HTML(out.String()) //nolint:gosec // All text in it went through reveal.
}

// userText is isolated, so that right-to-left script in it cannot reorder its neighbours.
func userText(text string) template.HTML {
	var out strings.Builder
	out.WriteString("<bdi>")
	reveal(&out, text)
	out.WriteString("</bdi>")
	return trusted(&out)
}

// indented puts one member on a line. Numbers keep their digits, and escapes that
// hide ordinary letters are written out, so what is read is what the target will decode.
func indented(value jsontext.Value) string {
	formatted := value.Clone()
	if formatted.Format(jsontext.Multiline(true), jsontext.WithIndent("\t"), jsontext.PreserveRawStrings(false)) != nil {
		return strings.ToValidUTF8(string(value), "\ufffd")
	}
	return string(formatted)
}

// editable is JSON for a text area, where an escape is the only way to show an invisible character.
func editable(value jsontext.Value) string {
	var out strings.Builder
	for line := range strings.SplitSeq(indented(value), "\n") {
		content := strings.TrimLeft(line, "\t")
		out.WriteString(strings.Repeat("  ", len(line)-len(content)) + screen.Visible(content) + "\n")
	}
	return out.String()
}

// hasInvisible reports whether showing the value takes a mark.
func hasInvisible(value jsontext.Value) bool {
	return strings.ContainsFunc(indented(value), func(r rune) bool { return r != '\n' && r != '\t' && screen.Invisible(r) })
}

// cutName splits a line of indented JSON after its member's name, if it has one.
func cutName(line string) (name, rest string, found bool) {
	for i := 1; i < len(line) && line[0] == '"'; i++ {
		switch line[i] {
		case '\\':
			i++
		case '"':
			rest, found = strings.CutPrefix(line[i+1:], ": ")
			return line[:i+1], rest, found
		}
	}
	return "", "", false
}

// writeLine colours one line of indented JSON. Name and value are each isolated and laid out left to right.
func writeLine(out *strings.Builder, line string) {
	span := func(class, text string) {
		out.WriteString(`<span class="`)
		out.WriteString(class)
		out.WriteString(`">`)
		reveal(out, text)
		out.WriteString("</span>")
	}
	rest := strings.TrimLeft(line, "\t")
	out.WriteString(line[:len(line)-len(rest)])
	if name, value, found := cutName(rest); found {
		span("k", name)
		out.WriteString(": ")
		rest = value
	}
	value := strings.TrimSuffix(rest, ",")
	switch {
	case strings.HasPrefix(value, `"`):
		span("s", value)
	case strings.Trim(value, "{}[]") == "":
		out.WriteString(value)
	default:
		span("n", value)
	}
	out.WriteString(rest[len(value):])
}

// code shows a whole JSON value.
func code(value jsontext.Value) template.HTML {
	var out strings.Builder
	for line := range strings.SplitSeq(indented(value), "\n") {
		writeLine(&out, line)
		out.WriteByte('\n')
	}
	return trusted(&out)
}

// prose shows a JSON string as the text that it is, and is empty for any other value.
func prose(value jsontext.Value) template.HTML {
	var text string
	if value.Kind() != '"' || json.Unmarshal(value, &text) != nil {
		return ""
	}
	return userText(text)
}

// Diff shows the lines that differ, with some around them. It is empty if none do.
func (c *change) Diff() (template.HTML, error) {
	const around = 3
	before, after := indented(c.Before)+"\n", indented(c.After)+"\n"
	diff, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), around)
	tags := map[udiff.OpKind]string{udiff.Delete: "del", udiff.Insert: "ins", udiff.Equal: "div"}
	var out strings.Builder
	for i, hunk := range diff.Hunks {
		if i > 0 {
			out.WriteString(`<div class="gap">⋯</div>`)
		}
		for _, line := range hunk.Lines {
			out.WriteString("<" + tags[line.Kind] + ">")
			writeLine(&out, strings.TrimSuffix(line.Content, "\n"))
			out.WriteString("</" + tags[line.Kind] + ">")
		}
	}
	return trusted(&out), err
}
