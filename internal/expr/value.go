package expr

import (
	"errors"
	"strconv"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/jsonscan"
)

// String makes a variable's value from text.
func String(s string) Value { return types.String(s) }

// Int makes a variable's value from a number.
func Int(n int) Value { return types.Int(n) }

// FromJSON makes a variable's value from JSON. No number is rounded: one that
// fits neither an integer nor a double becomes a string of its digits, so that
// it equals itself and ordering it is an error. The JSON must not change while the value is in use.
func FromJSON(value jsontext.Value) (Value, error) {
	return jsonscan.Read(value, func(dec *jsontext.Decoder) (Value, error) {
		if dec.PeekKind() != '{' {
			return readValue(dec)
		}
		return readObject(dec, readLater)
	})
}

// later is a member that is converted only if an expression reads it. Most read a few small members of a large action.
type later func() Value

func readLater(dec *jsontext.Decoder) (any, error) {
	if kind := dec.PeekKind(); kind != '{' && kind != '[' && kind != '"' {
		return readValue(dec)
	}
	raw, err := dec.ReadValue()
	return later(sync.OnceValue(func() Value {
		value, _ := jsonscan.Read(raw, readValue) // It has been read once.
		return value
	})), err
}

type adapter struct{}

func (adapter) NativeToValue(member any) Value {
	if convert, ok := member.(later); ok {
		return convert()
	}
	return types.DefaultTypeAdapter.NativeToValue(member)
}

func readValue(dec *jsontext.Decoder) (Value, error) {
	if dec.PeekKind() == '{' {
		return readObject(dec, func(dec *jsontext.Decoder) (any, error) { return readValue(dec) })
	}
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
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

func readObject(dec *jsontext.Decoder, readMember func(*jsontext.Decoder) (any, error)) (Value, error) {
	members := map[string]any{}
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		if members[name], err = readMember(dec); err != nil {
			return nil, err
		}
	}
	_, err := dec.ReadToken()
	return types.NewStringInterfaceMap(adapter{}, members), err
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
