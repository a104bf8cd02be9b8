package expr

import (
	"bytes"
	"errors"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// String makes a variable's value from text.
func String(s string) Value { return types.String(s) }

// Int makes a variable's value from a number.
func Int(n int) Value { return types.Int(n) }

// FromJSON makes a variable's value from JSON. No number is rounded: one that
// fits neither an integer nor a double becomes a string of its digits, so that
// it equals itself and ordering it is an error.
func FromJSON(value jsontext.Value) (Value, error) {
	return readValue(jsontext.NewDecoder(bytes.NewBuffer(value)))
}

func readValue(dec *jsontext.Decoder) (Value, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return readObject(dec)
	case '[':
		return readArray(dec)
	case '"':
		return types.String(token.String()), nil
	case '0':
		return number(token.String()), nil
	case 't', 'f':
		return types.Bool(token.Bool()), nil
	default:
		return types.NullValue, nil
	}
}

func readObject(dec *jsontext.Decoder) (Value, error) {
	members := map[ref.Val]ref.Val{}
	for dec.PeekKind() != '}' {
		name, err := readValue(dec)
		if err != nil {
			return nil, err
		}
		if members[name], err = readValue(dec); err != nil {
			return nil, err
		}
	}
	_, err := dec.ReadToken()
	return types.NewRefValMap(types.DefaultTypeAdapter, members), err
}

func readArray(dec *jsontext.Decoder) (Value, error) {
	var items []ref.Val
	for dec.PeekKind() != ']' {
		item, err := readValue(dec)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := dec.ReadToken()
	return types.NewRefValList(types.DefaultTypeAdapter, items), err
}

func number(literal string) Value {
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(literal, 10, 64); err == nil {
		return types.Uint(n)
	}
	if f, exact := events.AsDouble(literal); exact {
		return types.Double(f)
	}
	return types.String(literal)
}

// Text writes a string, number or boolean as text.
func Text(value Value) (string, error) {
	switch v := value.(type) {
	case types.String:
		return string(v), nil
	case types.Int:
		return strconv.FormatInt(int64(v), 10), nil
	case types.Uint:
		return strconv.FormatUint(uint64(v), 10), nil
	case types.Double:
		return jsontext.Float(float64(v)).String(), nil
	case types.Bool:
		return strconv.FormatBool(bool(v)), nil
	}
	return "", errors.New("the value is not a string, number or boolean")
}
