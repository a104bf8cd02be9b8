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

// Document makes JSON from a piece of YAML whose strings are templates.
type Document func(Values) (jsontext.Value, error)

// ParseDocument checks decoded YAML.
func ParseDocument(source any, names []string) (Document, error) {
	switch node := source.(type) {
	case string:
		t, err := ParseTemplate(node, names)
		return t.JSON, err
	case map[string]any:
		return parseObject(node, names)
	case []any:
		return parseArray(node, names)
	case nil, bool, int, int64, uint64, float64:
		constant, err := json.Marshal(node)
		return func(Values) (jsontext.Value, error) { return constant, nil }, err
	}
	return nil, errors.New("this has no JSON form; put quotes around dates and around keys that are numbers")
}

func parseObject(node map[string]any, names []string) (Document, error) {
	for key, value := range node {
		root, _, _ := strings.Cut(key, ".")
		if len(node) == 1 && value == nil && slices.Contains(names, root) {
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

func parseArray(node []any, names []string) (Document, error) {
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
	fields, err := Object(members)
	if err != nil || len(members) == 0 {
		return nil
	}
	return fields
}
