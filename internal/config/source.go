package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"countersign.example/countersign/internal/invalid"
)

// source remembers on which line each path of keys and indexes stands.
type source struct {
	name  string
	text  []byte
	lines map[string]int
}

func pathKey(path []string) string { return strings.Join(path, "\x00") }

func (s *source) errorAt(line int, err error) error {
	return fmt.Errorf("%s:%d: %w", s.name, max(line, 1), err)
}

// locate places a fault at its key or, if the key is missing, at the nearest one above it.
func (s *source) locate(err error) error {
	fault, ok := errors.AsType[*invalid.Error](err)
	if !ok {
		return err
	}
	cause, found := fault.Err, len(fault.Path)
	for found > 0 && s.lines[pathKey(fault.Path[:found])] == 0 {
		found--
	}
	// Several keys can share a line, so name the one at fault unless the cause does.
	if last := fault.Path[len(fault.Path)-1]; !strings.Contains(cause.Error(), last) && strings.Trim(last, "0123456789") != "" {
		cause = fmt.Errorf("%s: %w", last, cause)
	}
	return s.errorAt(s.lines[pathKey(fault.Path[:found])], cause)
}

func (s *source) decode(data []byte, into *Config) error {
	var root, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		// The library's own decoding finds repeated keys, and aliases that loop or explode.
		err = root.Decode(new(any))
	}
	for err == nil {
		if err = decoder.Decode(&second); err == nil && !isNull(second.Content[0]) {
			return s.errorAt(second.Line, errors.New("a second YAML document starts here; a config is one document"))
		}
	}
	if !errors.Is(err, io.EOF) {
		return s.syntaxError(data, err)
	}
	return s.fill(root.Content[0], reflect.ValueOf(into).Elem(), nil)
}

var (
	libraryError = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)`)
	tabIndent    = regexp.MustCompile(`^ *\t\s*[^\s#]`)
	noBreakSpace = regexp.MustCompile(`(^ *|[:-])\x{A0}`)
)

// syntaxError looks for the usual causes, for which the library gives no line or the wrong one.
func (s *source) syntaxError(data []byte, err error) error {
	line, cause := 0, err.Error()
	if match := libraryError.FindStringSubmatch(cause); match != nil {
		line, _ = strconv.Atoi(match[1])
		cause = match[2]
	}
	for i, text := range strings.Split(string(data), "\n") {
		switch {
		case strings.Contains(cause, "UTF-8") && !utf8.ValidString(text):
			return s.errorAt(i+1, errors.New("this line is not UTF-8; save the file as UTF-8"))
		case strings.Contains(cause, "control characters") && strings.ContainsFunc(text, isControl):
			return s.errorAt(i+1, errors.New("this line holds a control character; remove it, and save the file as UTF-8"))
		case i+1 >= line && tabIndent.MatchString(text):
			return s.errorAt(i+1, errors.New("this line is indented with a tab; YAML needs spaces"))
		case i+2 >= line && noBreakSpace.MatchString(text):
			return s.errorAt(i+1, errors.New("this line has a no-break space, as text copied from a web page can; retype it as a space"))
		}
	}
	if strings.Contains(cause, "already defined") {
		return s.errorAt(line, errors.New(cause))
	}
	return s.errorAt(line, fmt.Errorf("invalid YAML at or below this line: %s; check the indentation, and put quotes around text with { } , : or #", cause))
}

func isControl(r rune) bool { return r < ' ' && r != '\t' && r != '\r' || r == 0x7f }
