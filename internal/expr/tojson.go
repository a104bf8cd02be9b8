package expr

import (
	"errors"
	"math"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ToJSON writes a value as JSON with its members in order, so that the same
// value always gives the same bytes. Unlike CEL's own conversion it keeps 64-bit integers.
func ToJSON(value Value) (jsontext.Value, error) {
	switch v := value.(type) {
	case types.Null:
		return jsontext.Value("null"), nil
	case types.String:
		return json.Marshal(string(v))
	case traits.Mapper:
		return objectToJSON(v)
	case traits.Lister:
		return arrayToJSON(v)
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return nil, errors.New("a number is not finite")
		}
	}
	text, err := Text(value)
	return jsontext.Value(text), err
}

func objectToJSON(object traits.Mapper) (jsontext.Value, error) {
	members := map[string]jsontext.Value{}
	for it := object.Iterator(); it.HasNext() == types.True; {
		name, ok := it.Next().(types.String)
		if !ok {
			return nil, errors.New("a member's name is not a string")
		}
		var err error
		if members[string(name)], err = ToJSON(object.Get(name)); err != nil {
			return nil, err
		}
	}
	return json.Marshal(members, json.Deterministic(true))
}

func arrayToJSON(array traits.Lister) (jsontext.Value, error) {
	var items []jsontext.Value
	for it := array.Iterator(); it.HasNext() == types.True; {
		item, err := ToJSON(it.Next())
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return json.Marshal(items)
}
