package policy

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	schemaURL = "countersign:///schema"
	// maxFaults keeps the refusal of a large, wholly wrong action short.
	maxFaults     = 5
	maxFaultBytes = 200
)

// noLoader keeps a schema from reading files or the network: the pin must cover all of it.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema cannot refer to another document; copy it under $defs")
}

func compileSchema(source jsontext.Value) (*jsonschema.Schema, error) {
	if len(source) == 0 {
		return nil, nil
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.AssertFormat()
	if err := compiler.AddResource(schemaURL, doc); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(schemaURL)
	if meta, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, fmt.Errorf("this is not a JSON Schema: %s", describeFaults(meta.Err))
	}
	return schema, err
}

func (k *kind) checkSchema(action jsontext.Value) error {
	if k.schema == nil {
		return nil
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(action))
	if err == nil {
		err = k.schema.Validate(value)
	}
	if err != nil {
		return refuse(ErrSchema, "the action does not fit the schema of %s: %s", k.name, describeFaults(err))
	}
	return nil
}

// describeFaults puts the innermost causes on one line.
func describeFaults(err error) string {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	var faults []string
	var collect func(*jsonschema.ValidationError)
	collect = func(e *jsonschema.ValidationError) {
		if len(e.Causes) == 0 && len(faults) < maxFaults {
			faults = append(faults, shorten(e.Error(), maxFaultBytes))
		}
		for _, cause := range e.Causes {
			collect(cause)
		}
	}
	collect(root)
	slices.Sort(faults)
	return strings.ReplaceAll(strings.Join(faults, "; "), "at '': ", "")
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
