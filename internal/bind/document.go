package bind

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// Document makes JSON from JSON whose strings are templates.
type Document func(Values) (jsontext.Value, error)

// ParseDocument checks a document.
func ParseDocument(source jsontext.Value, names []string) (Document, error) {
	switch source.Kind() {
	case '"':
		text, err := Scalar(source)
		if err != nil {
			return nil, err
		}
		t, err := ParseTemplate(text, names)
		return t.JSON, err
	case '{':
		return parseObject(source, names)
	case '[':
		return parseArray(source, names)
	default:
		if !source.IsValid() {
			return nil, errors.New("this is not JSON")
		}
		return func(Values) (jsontext.Value, error) { return source, nil }, nil
	}
}

func parseObject(source jsontext.Value, names []string) (Document, error) {
	var node map[string]jsontext.Value
	if err := json.Unmarshal(source, &node); err != nil {
		return nil, err
	}
	for key, value := range node {
		root, _, _ := strings.Cut(key, ".")
		if len(node) == 1 && value.Kind() == 'n' && slices.Contains(names, root) {
			return nil, fmt.Errorf("YAML reads {%s} as a mapping; put quotes around it", key)
		}
	}
	parts, err := Each(node, names, ParseDocument)
	return func(v Values) (jsontext.Value, error) {
		members := make(map[string]jsontext.Value, len(parts))
		for name, part := range parts {
			switch value, err := part(v); {
			case err == nil:
				members[name] = value
			case !errors.Is(err, ErrOmitted):
				return nil, err
			}
		}
		return Object(members)
	}, err
}

func parseArray(source jsontext.Value, names []string) (Document, error) {
	var node []jsontext.Value
	if err := json.Unmarshal(source, &node); err != nil {
		return nil, err
	}
	parts := make([]Document, len(node))
	for i, item := range node {
		var err error
		if parts[i], err = ParseDocument(item, names); err != nil {
			return nil, invalid.At(err, strconv.Itoa(i))
		}
	}
	return func(v Values) (jsontext.Value, error) {
		var items []jsontext.Value
		for _, part := range parts {
			value, err := part(v)
			if errors.Is(err, ErrOmitted) {
				continue
			}
			if err != nil {
				return nil, err
			}
			items = append(items, value)
		}
		return json.Marshal(items, events.Verbatim)
	}, nil
}

// Fields evaluates the expressions that say what to keep of an answer.
// One that has no value is left out, because nothing may stop an outcome from being stored.
func Fields(expressions map[string]*Expression, v Values) jsontext.Value {
	members := make(map[string]jsontext.Value, len(expressions))
	for name, e := range expressions {
		if value, err := e.JSON(v); err == nil {
			members[name] = value
		}
	}
	if len(members) == 0 {
		return nil
	}
	fields, err := Object(members)
	if err != nil {
		return nil
	}
	return fields
}
