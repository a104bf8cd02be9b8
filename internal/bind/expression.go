package bind

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/expr"
)

// ErrOmitted is what an optional value such as action.?note gives when it is missing.
var ErrOmitted = errors.New("the optional value is missing")

var plainPath = regexp.MustCompile(`^\w+(\.\??\w+)*$`)

// Expression is one compiled CEL expression, safe for concurrent use.
// A nil Expression is false as a condition and omitted as a value.
type Expression struct {
	compiled *expr.Expr
	path     []string
}

// Compile checks an expression. Empty source gives nil.
func Compile(source string, names []string) (*Expression, error) {
	source = strings.TrimSpace(source)
	if source == "" {
		return nil, nil
	}
	compiled, err := expr.Compile(source, names...)
	if err != nil {
		return nil, err
	}
	e := &Expression{compiled: compiled}
	if plainPath.MatchString(source) {
		e.path = strings.Split(strings.ReplaceAll(source, "?", ""), ".")
	}
	return e, nil
}

// Bool evaluates a condition.
func (e *Expression) Bool(v Values) (bool, error) {
	if e == nil {
		return false, nil
	}
	return e.compiled.Bool(v.vars)
}

// Holds reports whether a condition is true. One that errs does not hold.
func (e *Expression) Holds(v Values) bool {
	holds, err := e.Bool(v)
	return holds && err == nil
}

// JSON evaluates a value.
func (e *Expression) JSON(v Values) (jsontext.Value, error) {
	if e == nil {
		return nil, ErrOmitted
	}
	if e.path != nil {
		if found := Member(v.raw[e.path[0]], e.path[1:]...); found != nil {
			return found, nil
		}
	}
	value, err := e.compiled.Eval(v.vars)
	if err != nil {
		return nil, err
	}
	return encode(value)
}

// Text evaluates a string, number or boolean.
func (e *Expression) Text(v Values) (string, error) {
	value, err := e.JSON(v)
	if err != nil {
		return "", err
	}
	return Scalar(value)
}

// Scalar gives the text of a JSON string, number or boolean.
func Scalar(value jsontext.Value) (string, error) {
	switch value.Kind() {
	case '"':
		text, err := jsontext.AppendUnquote(nil, value)
		return string(text), err
	case '0', 't', 'f':
		return string(value), nil
	default:
		return "", errors.New("the value is not a string, number or boolean")
	}
}

// Object writes members in the order of their names, each as it is.
func Object(members map[string]jsontext.Value) (jsontext.Value, error) {
	return json.Marshal(members, json.Deterministic(true), events.Verbatim)
}

func encode(value expr.Value) (jsontext.Value, error) {
	switch v := value.(type) {
	case *types.Optional:
		if !v.HasValue() {
			return nil, ErrOmitted
		}
		return encode(v.GetValue())
	case types.Null:
		return jsontext.Value("null"), nil
	case types.String, types.Bool, types.Int, types.Uint, types.Double:
		return json.Marshal(v.Value())
	case types.Timestamp:
		return json.Marshal(v.UTC().Format(time.RFC3339))
	case traits.Lister:
		return encodeList(v)
	case traits.Mapper:
		return encodeMap(v)
	}
	return nil, errors.New("the value has no JSON form")
}

func encodeList(list traits.Lister) (jsontext.Value, error) {
	var items []jsontext.Value
	for it := list.Iterator(); it.HasNext() == types.True; {
		item, err := encode(it.Next())
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return json.Marshal(items)
}

func encodeMap(object traits.Mapper) (jsontext.Value, error) {
	members := map[string]jsontext.Value{}
	for it := object.Iterator(); it.HasNext() == types.True; {
		key := it.Next()
		name, err := expr.Text(key)
		if err != nil {
			return nil, err
		}
		if members[name], err = encode(object.Get(key)); err != nil {
			return nil, err
		}
	}
	return Object(members)
}

// TextOr is the expression's text, empty if it has none, or the fallback if there is no expression.
func (e *Expression) TextOr(v Values, fallback string) string {
	if e == nil {
		return fallback
	}
	text, _ := e.Text(v)
	return text
}

// MemberText is the text of a string or number in nested JSON objects, or empty.
func MemberText(value jsontext.Value, path ...string) string {
	text, _ := Scalar(Member(value, path...))
	return text
}
