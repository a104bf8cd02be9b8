// Package screen decides what content may enter the log. Its errors name the
// cause and never repeat a restricted value.
package screen

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/jsonscan"
)

// Limits on what callers send.
const (
	MaxAction       = 256 << 10
	MaxPresentation = 64 << 10
	MaxResultFields = 16 << 10
	MaxReason       = 4 << 10
	MaxID           = 512
	MaxDepth        = 64
	MaxListed       = 64
)

// The kinds of refusal. Any other error means that the content is malformed.
var (
	ErrTooLarge   = errors.New("over the limit")
	ErrRestricted = errors.New("restricted content")
)

// Text checks free text of at most limit bytes.
func Text(text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
	case !utf8.ValidString(text):
		return errors.New("invalid UTF-8")
	}
	return restrictedValue(text)
}

// JSON checks a value of at most limit bytes and returns it without the space
// between its tokens. Numbers, strings and the order of members stay as written.
func JSON(value jsontext.Value, limit int) (jsontext.Value, error) {
	compact := value.Clone()
	if err := compact.Format(events.Verbatim); err != nil {
		return nil, Malformed(err)
	}
	if len(compact) > limit {
		return nil, fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
	}
	return jsonscan.Read(compact, func(dec *jsontext.Decoder) (jsontext.Value, error) { return compact, walk(dec) })
}

// Malformed words a JSON syntax error without the text around it.
func Malformed(err error) error {
	var syntax *jsontext.SyntacticError
	switch {
	case !errors.As(err, &syntax):
		return errors.New("invalid JSON")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("duplicate member %s", Quote(syntax.JSONPointer.LastToken()))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("invalid JSON: it ends early, at byte %d", syntax.ByteOffset)
	}
	return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
}

// Line is the line of data at which a JSON syntax error lies.
func Line(data []byte, err error) int {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return 1
	}
	return 1 + bytes.Count(data[:min(int(syntax.ByteOffset), len(data))], []byte("\n"))
}

// Quote shows a caller's name for something in a message, unless it is long or restricted.
func Quote(name string) string {
	if Text(name, events.MaxNameLength) != nil {
		return "(not shown)"
	}
	return fmt.Sprintf("%q", name)
}

func walk(dec *jsontext.Decoder) error {
	var names [MaxDepth + 1]map[string]string
	// Rows repeat their members' names, and each is screened once.
	folded := map[string]string{}
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return Malformed(err)
		}
		depth := dec.StackDepth()
		switch kind := token.Kind(); {
		case depth > MaxDepth:
			return fmt.Errorf("%w of %d levels of nesting", ErrTooLarge, MaxDepth)
		case kind == '{':
			names[depth] = map[string]string{}
		case kind != '"':
		case isName(dec):
			err = checkMember(names[depth], folded, token.String())
		default:
			err = restrictedValue(token.String())
		}
		if err != nil {
			return err
		}
	}
}

func isName(dec *jsontext.Decoder) bool {
	parent, read := dec.StackIndex(dec.StackDepth())
	return parent == '{' && read%2 == 1
}

// checkMember refuses names that differ only in case, because many JSON decoders
// treat them as one: a reviewer and a target could read different values.
func checkMember(siblings, folded map[string]string, name string) error {
	key, screened := folded[name]
	if !screened {
		if err := cmp.Or(restrictedValue(name), restrictedName(name)); err != nil {
			return err
		}
		key = strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
		folded[name] = key
	}
	if other, ok := siblings[key]; ok {
		return fmt.Errorf("members %s and %s differ only in letter case", Quote(other), Quote(name))
	}
	siblings[key] = name
	return nil
}
