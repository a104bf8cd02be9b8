package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// fill sets a value from a node. The library's decoder is not used for this
// because it rounds 2.5 to a count, refuses "2", reads a key with no value as
// zero, and reports faults in terms of Go's types.
func (s *source) fill(node *yaml.Node, value reflect.Value, path []string) error {
	node = resolve(node)
	if !strings.HasPrefix(node.ShortTag(), "!!") {
		return s.fault(node, path, errors.New("YAML reads a leading ! as a tag; put quotes around the value"))
	}
	switch into := value.Addr().Interface().(type) {
	case *jsontext.Value:
		if isNull(node) {
			return nil
		}
		var err error
		*into, err = toJSON(node)
		return s.fault(node, path, err)
	case yaml.Unmarshaler, *any:
		return s.fault(node, path, node.Decode(into))
	case encoding.TextUnmarshaler:
		return s.fault(node, path, scalar(node, func(text string) error { return into.UnmarshalText([]byte(text)) }))
	}
	switch value.Kind() {
	case reflect.Pointer:
		if isNull(node) && value.Type().Elem().Kind() == reflect.Struct {
			return nil
		}
		value.Set(reflect.New(value.Type().Elem()))
		return s.fill(node, value.Elem(), path)
	case reflect.Struct, reflect.Map:
		return s.fillSection(node, value, path)
	case reflect.Slice:
		return s.fillList(node, value, path)
	default:
		return s.fault(node, path, scalar(node, func(text string) error { return setScalar(value, text) }))
	}
}

func (s *source) fault(node *yaml.Node, path []string, err error) error {
	switch {
	case err == nil:
		return nil
	case len(path) == 0:
		return s.errorAt(node.Line, err)
	}
	name := path[len(path)-1]
	if _, notIndex := strconv.Atoi(name); notIndex == nil && len(path) > 1 {
		name = "an entry of " + path[len(path)-2]
	}
	return s.errorAt(node.Line, fmt.Errorf("%s: %w", name, err))
}

func (s *source) fillSection(node *yaml.Node, value reflect.Value, path []string) error {
	if isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return s.fault(node, path, errors.New("expected lines of the form key: value"))
	}
	fields := map[string]reflect.Value{}
	if value.Kind() == reflect.Map {
		value.Set(reflect.MakeMap(value.Type()))
	} else {
		collectFields(value, fields)
	}
	for _, m := range members(node) {
		name, field := m.key.Value, fields[m.key.Value]
		if value.Kind() == reflect.Map {
			field = reflect.New(value.Type().Elem()).Elem()
		}
		if !field.IsValid() {
			known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return s.errorAt(m.key.Line, fmt.Errorf("unknown key %q; the keys here are: %s", name, known))
		}
		below := append(slices.Clone(path), name)
		s.lines[pathKey(below)] = m.key.Line
		if err := s.fill(m.value, field, below); err != nil {
			return err
		}
		if value.Kind() == reflect.Map {
			value.SetMapIndex(reflect.ValueOf(name).Convert(value.Type().Key()), field)
		}
	}
	return nil
}

func collectFields(section reflect.Value, fields map[string]reflect.Value) {
	for field, value := range section.Fields() {
		switch name, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case option == "inline":
			collectFields(value, fields)
		case name != "" && name != "-":
			fields[name] = value
		}
	}
}

func (s *source) fillList(node *yaml.Node, value reflect.Value, path []string) error {
	items := node.Content
	switch {
	case isNull(node):
		return nil
	case node.Kind == yaml.ScalarNode:
		items = []*yaml.Node{node} // "roles: reviewer" can mean only one thing.
	case node.Kind != yaml.SequenceNode:
		return s.fault(node, path, errors.New("expected a list; start each entry with a hyphen"))
	}
	value.Set(reflect.MakeSlice(value.Type(), len(items), len(items)))
	for i, item := range items {
		below := append(slices.Clone(path), strconv.Itoa(i))
		s.lines[pathKey(below)] = item.Line
		if err := s.fill(item, value.Index(i), below); err != nil {
			return err
		}
	}
	return nil
}

// scalar refuses a key with no value: an empty "when" would match every action.
func scalar(node *yaml.Node, set func(string) error) error {
	switch {
	case isNull(node):
		return errors.New("the value is missing; write one or remove the key")
	case node.Kind != yaml.ScalarNode:
		return errors.New("expected one value; put quotes around text that starts with { or [")
	}
	return set(node.Value)
}

func setScalar(value reflect.Value, text string) error {
	switch number := strings.TrimSpace(text); {
	case value.Kind() == reflect.String:
		value.SetString(text)
	case value.Kind() == reflect.Bool:
		if yaml.Unmarshal([]byte(number), value.Addr().Interface()) != nil || number == "" {
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case value.CanInt():
		n, err := strconv.ParseInt(number, 10, value.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		value.SetInt(n)
	case value.CanFloat():
		f, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return fmt.Errorf("%q is not a number; write one like 2500 or 19.99", text)
		}
		value.SetFloat(f)
	default:
		return yaml.Unmarshal([]byte(text), value.Addr().Interface())
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

type member struct{ key, value *yaml.Node }

// members lists a mapping's own keys, then those that it merges in with "<<".
func members(node *yaml.Node) []member {
	var all, merged []member
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch {
		case key.ShortTag() != "!!merge":
			all = append(all, member{key, value})
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(merged, members(resolve(item))...)
			}
		default:
			merged = append(merged, members(value)...)
		}
	}
	for _, m := range merged {
		if !slices.ContainsFunc(all, func(own member) bool { return own.key.Value == m.key.Value }) {
			all = append(all, m)
		}
	}
	return all
}

// toJSON keeps the digits of numbers, and dates as the text that they are in JSON.
func toJSON(node *yaml.Node) (raw jsontext.Value, err error) {
	switch node = resolve(node); node.ShortTag() {
	case "!!map":
		object := map[string]jsontext.Value{}
		for _, m := range members(node) {
			if object[m.key.Value], err = toJSON(m.value); err != nil {
				return nil, err
			}
		}
		return json.Marshal(object, json.Deterministic(true))
	case "!!seq":
		array := make([]jsontext.Value, len(node.Content))
		for i, item := range node.Content {
			if array[i], err = toJSON(item); err != nil {
				return nil, err
			}
		}
		return json.Marshal(array)
	case "!!null":
		return jsontext.Value("null"), nil
	case "!!bool", "!!int", "!!float":
		if raw = jsontext.Value(strings.ToLower(node.Value)); !raw.IsValid() {
			return nil, fmt.Errorf("%s, on line %d, is not a JSON number; write plain digits, or put quotes around it", node.Value, node.Line)
		}
		return raw, nil
	}
	return json.Marshal(node.Value)
}
