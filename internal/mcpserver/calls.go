package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

const (
	defaultWait = 30 * time.Second
	// maxWait stays under the minute after which MCP clients give up on a call.
	maxWait = 50 * time.Second
	// runWait saves the model a turn where nobody has to approve.
	runWait = 10 * time.Second
)

type reference struct {
	ID string `json:"id"`
}

type proposal struct {
	reference
	Action jsontext.Value `json:"action"`
	Note   string         `json:"note"`
}

type waiting struct {
	reference
	Seconds float64 `json:"timeout_seconds"`
}

// answering makes a tool of a function. A refusal is a result, which the model reads, and not a protocol error.
func answering[Arguments any](run func(context.Context, Arguments) (api.Operation, error)) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var in Arguments
		if raw := request.Params.Arguments; len(raw) > 0 {
			if err := json.Unmarshal(raw, &in, json.RejectUnknownMembers(true)); err != nil {
				return refused(badArguments(err))
			}
		}
		op, err := run(ctx, in)
		if err != nil {
			return refused(err)
		}
		return reported(op)
	}
}

// badArguments quotes no value, since the service has not screened any.
func badArguments(err error) error {
	message := screen.Malformed(err).Error()
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		message = "the argument " + screen.Quote(semantic.JSONPointer.LastToken()) + " is unknown or of the wrong type; see the tool's schema"
	}
	return &api.Error{Code: api.CodeInvalid, Message: message}
}

func (s *Server) propose(ctx context.Context, kind api.ActionKind, in proposal) (op api.Operation, err error) {
	request := api.ProposeRequest{Kind: kind.Kind, Action: in.Action, Grounds: events.Grounds{Correlation: s.Correlation}}
	// Left out, the model's id cannot take effect even if the policy has just stopped deriving one.
	if !kind.DerivedID {
		request.ID = in.ID
	}
	if in.Note != "" {
		if request.Presentation, err = json.Marshal(map[string]string{"note": in.Note}); err != nil {
			return op, err
		}
	}
	if op, err = call(ctx, s, api.Propose, request); err != nil || op.Status.InReview() {
		return op, err
	}
	return s.follow(ctx, op, runWait), nil
}

func (s *Server) status(ctx context.Context, in reference) (api.Operation, error) {
	return call(ctx, s, api.Get, api.Ref{ID: in.ID})
}

func (s *Server) await(ctx context.Context, in waiting) (api.Operation, error) {
	wait := defaultWait
	if in.Seconds < 0 {
		return api.Operation{}, &api.Error{Code: api.CodeInvalid, Message: fmt.Sprintf("timeout_seconds is above 0 and at most %g", maxWait.Seconds())}
	} else if in.Seconds > 0 {
		wait = time.Duration(min(in.Seconds, maxWait.Seconds()) * float64(time.Second))
	}
	op, err := s.status(ctx, in.reference)
	if err != nil {
		return op, err
	}
	return s.follow(ctx, op, wait), nil
}

// follow waits for an operation to settle. If the wait fails, the state last seen is still a true answer.
func (s *Server) follow(ctx context.Context, op api.Operation, wait time.Duration) api.Operation {
	if op.Settled {
		return op
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if later, _ := s.Client.AwaitRef(ctx, api.Ref{Handle: op.Handle}); later.Status != "" {
		return later
	}
	return op
}
