package httpapi

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/invopop/jsonschema"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/service"
)

// The parts of OpenAPI 3.1 that the document uses.
type (
	document struct {
		OpenAPI    string                `json:"openapi"`
		Info       info                  `json:"info"`
		Security   []map[string][]string `json:"security"`
		Paths      map[string]pathItem   `json:"paths"`
		Components components            `json:"components"`
		named      map[string]reflect.Type
	}
	info struct {
		Title       string `json:"title"`
		Version     string `json:"version"`
		Description string `json:"description"`
	}
	components struct {
		Schemas         jsonschema.Definitions    `json:"schemas"`
		SecuritySchemes map[string]securityScheme `json:"securitySchemes"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	pathItem struct {
		Parameters []parameter `json:"parameters"`
		Post       operation   `json:"post"`
	}
	parameter struct {
		Name     string             `json:"name"`
		In       string             `json:"in"`
		Required bool               `json:"required"`
		Schema   *jsonschema.Schema `json:"schema"`
	}
	operation struct {
		ID        string          `json:"operationId"`
		Summary   string          `json:"summary"`
		Request   body            `json:"requestBody"`
		Responses map[string]body `json:"responses"`
	}
	body struct {
		Description string           `json:"description,omitzero"`
		Content     map[string]media `json:"content"`
	}
	media struct {
		Schema *jsonschema.Schema `json:"schema"`
	}
)

// OpenAPI describes every verb, from the types that the service decodes and encodes.
func OpenAPI() ([]byte, error) {
	d := document{
		OpenAPI: "3.1.0",
		Info: info{
			Title: "Countersign", Version: "1",
			Description: "Every command is safe to send again after a lost reply. A refusal has a stable error.code.",
		},
		Security: []map[string][]string{{"token": {}}},
		Paths:    map[string]pathItem{},
		named:    map[string]reflect.Type{},
		Components: components{
			Schemas:         jsonschema.Definitions{},
			SecuritySchemes: map[string]securityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	name := &jsonschema.Schema{Type: "string"}
	scope := []parameter{{"tenant", "path", true, name}, {"project", "path", true, name}}
	refusals := d.refusals()
	for _, e := range service.Endpoints() {
		if !offered(e.Name) {
			continue
		}
		responses := maps.Clone(refusals)
		responses["200"] = d.body("The command was accepted.", e.Reply)
		d.Paths["/v1/{tenant}/{project}/"+e.Name] = pathItem{
			Parameters: scope, Post: operation{ID: e.Name, Summary: e.Summary, Request: d.body("", e.Request), Responses: responses},
		}
	}
	data, err := json.Marshal(d, json.Deterministic(true), jsontext.WithIndent("  "))
	// The reflector has no setting for where its definitions are kept.
	return []byte(strings.ReplaceAll(string(data), `"#/$defs/`, `"#/components/schemas/`)), err
}

func (d document) refusals() map[string]body {
	codes := map[int][]string{http.StatusConflict: {"conflict, and every code with which an operation's state refuses"}}
	for _, code := range slices.Sorted(maps.Keys(statuses)) {
		codes[statuses[code]] = append(codes[statuses[code]], code)
	}
	responses := map[string]body{}
	for status, names := range codes {
		responses[strconv.Itoa(status)] = d.body("Refused: "+strings.Join(names, ", ")+".", reflect.TypeFor[api.Failure]())
	}
	return responses
}

// body adds the type, and those within it, to the components. Objects stay
// open, so that a generated client still reads a later release's replies.
func (d document) body(description string, t reflect.Type) body {
	reflector := jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: true, Mapper: specialSchema, Namer: d.schemaName}
	schema := reflector.ReflectFromType(t)
	maps.Copy(d.Components.Schemas, schema.Definitions)
	schema.Definitions, schema.Version = nil, ""
	return body{Description: description, Content: map[string]media{"application/json": {schema}}}
}

// schemaName numbers the types of different packages that share a name, in the order in which they are met.
func (d document) schemaName(t reflect.Type) string {
	name := t.Name()
	for n := 2; name != "" && d.named[name] != nil && d.named[name] != t; n++ {
		name = t.Name() + strconv.Itoa(n)
	}
	d.named[name] = t
	return name
}

// specialSchema describes the types whose JSON is not that of their Go kind, and the enumerations.
func specialSchema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[jsontext.Value]():
		return &jsonschema.Schema{Description: "Any JSON value, kept exactly as sent."}
	case reflect.TypeFor[events.Duration]():
		return &jsonschema.Schema{Type: "string", Description: "A duration such as 500ms, 30s, 24h or 90d."}
	case reflect.TypeFor[events.Status]():
		return enumeration(events.Statuses()...)
	case reflect.TypeFor[api.Next]():
		return enumeration(api.NextWait, api.NextRun, api.NextSkip, api.NextVerify, api.NextStop)
	case reflect.TypeFor[events.OutcomeKind]():
		return enumeration("", events.Succeeded, events.FailedBeforeSend, events.FailedAfterSend, events.UnknownOutcome)
	}
	return nil
}

func enumeration[T ~string](values ...T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	return schema
}
