package mcpserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/policy"
)

const (
	statusName = "status"
	awaitName  = "await"

	knownID = `"id":{"type":"string","description":"The id from an earlier result."}`
	ownID   = `"id":{"type":"string","description":"A business key, such as invoice/2041. ` +
		`Use the same id whenever you mean the same action: under a new id it happens again."},`
	note = `"note":{"type":"string","description":"Why you ask. Reviewers see it as your words."}`
)

func statusTool() *mcp.Tool {
	return &mcp.Tool{
		Name: statusName, Description: "Read where an operation stands and what to do next. It changes nothing.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
		InputSchema: jsontext.Value(`{"type":"object","required":["id"],"properties":{` + knownID + `}}`),
	}
}

func awaitTool() *mcp.Tool {
	tool := statusTool()
	tool.Name, tool.Description = awaitName, "Wait until an operation is settled or the time is up, then say where it stands. It changes nothing."
	tool.InputSchema = jsontext.Value(fmt.Sprintf(`{"type":"object","required":["id"],"properties":{%s,`+
		`"timeout_seconds":{"type":"number","exclusiveMinimum":0,"maximum":%g,"default":%g}}}`, knownID, maxWait.Seconds(), defaultWait.Seconds()))
	return tool
}

// kindTool is the tool that proposes a kind, or else the reason that there is none.
func kindTool(d api.Description, kind api.ActionKind) (*mcp.Tool, error) {
	id, required := "", `["action"]`
	repeat := "The id comes from the action, so asking again finds the same operation and does nothing twice."
	switch {
	case !slices.Contains(d.Roles, policy.RoleRequester):
		return nil, fmt.Errorf("%s lacks the requester role", d.Principal)
	case kind.RunBy == events.RunByCaller:
		return nil, errors.New("its caller runs it; use `countersign exec` or a client")
	case !kind.DerivedID && !kind.OwnID:
		return nil, errors.New("a model that retries under a new id would repeat it; give the kind an id template, or set mcp_caller_ids: true")
	case !kind.DerivedID:
		id, required = ownID, `["id","action"]`
		repeat = "Asking again under the same id finds the same operation and does nothing twice."
	}
	action, err := nest(kind.Schema)
	if err != nil {
		return nil, fmt.Errorf("its schema cannot be read: %w", err)
	}
	return &mcp.Tool{
		Name:        toolName(kind.Kind, d.Actions),
		Description: strings.TrimSpace(kind.Description + "\nIt may need people's approval before it runs. " + repeat),
		Annotations: &mcp.ToolAnnotations{IdempotentHint: true},
		InputSchema: jsontext.Value(fmt.Sprintf(`{"type":"object","required":%s,"properties":{%s"action":%s,%s}}`, required, id, action, note)),
	}, nil
}

// toolName is the kind's name, unless a tool of ours has it.
func toolName(kind string, kinds []api.ActionKind) string {
	name := kind
	for taken := kind == statusName || kind == awaitName; taken; {
		name += "_action"
		taken = slices.ContainsFunc(kinds, func(other api.ActionKind) bool { return other.Kind == name })
	}
	return name
}

// nest fits a schema for its place under the member "action", from where its
// references to its own parts need a longer path. Its numbers keep their digits.
func nest(schema jsontext.Value) (jsontext.Value, error) {
	switch {
	case schema.Kind() != '{':
		return jsontext.Value(`{"type":"object"}`), nil
	case bind.Member(schema, "$id") != nil:
		return schema, nil // It is the base of its own references.
	}
	var out bytes.Buffer
	in, enc := jsontext.NewDecoder(bytes.NewReader(schema)), jsontext.NewEncoder(&out)
	for {
		token, err := in.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.TrimSpace(out.Bytes()), nil
		}
		if err != nil {
			return nil, err
		}
		if token.Kind() == '"' && in.StackPointer().LastToken() == "$ref" {
			if path := token.String(); path == "#" || strings.HasPrefix(path, "#/") {
				token = jsontext.String("#/properties/action" + path[1:])
			}
		}
		if err := enc.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
