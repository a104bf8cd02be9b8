package service

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/internal/screen"
)

// Endpoint describes a verb to a face.
type Endpoint struct {
	Name, Summary  string
	Request, Reply reflect.Type
	// weight is what a command in flight counts against the quotas, besides its size. Zero exempts it.
	weight  int
	timeout time.Duration
	// identifies says that the handler looks up its caller, if and when it needs to.
	identifies bool
	// Requests and replies pass between these as pointers.
	decode func(body []byte) (any, error)
	handle func(ctx context.Context, c *call, request any) (any, error)
}

// deniedAs is what a stranger is told.
func (e Endpoint) deniedAs() error {
	if _, namesOne := e.Request.FieldByName("Handle"); namesOne {
		return errNotFound
	}
	return errForbidden("a principal of this project")
}

var endpointsByName = byName(
	endpoint(api.Propose, (*call).propose),
	endpoint(api.Claim, (*call).claim),
	endpoint(api.Approve, (*call).approve),
	endpoint(api.Reject, (*call).reject),
	endpoint(api.Edit, (*call).edit),
	endpoint(api.Escalate, (*call).escalate),
	endpoint(api.Cancel, (*call).cancel),
	endpoint(api.Reopen, (*call).reopen),
	endpoint(api.ReopenBlocked, (*call).reopenBlocked),

	endpoint(api.Get, (*call).get),
	endpoint(api.Inspect, (*call).inspect),
	endpoint(api.Await, (*call).await).waiting(),
	endpoint(api.List, (*call).list),
	endpoint(api.History, (*call).history),
	endpoint(api.Export, (*call).export),
	endpoint(api.View, (*call).view),
	endpoint(api.Lookup, (*call).lookup),
	endpoint(api.Describe, (*call).describe),

	endpoint(api.Begin, (*call).begin),
	endpoint(api.Renew, (*call).renew),
	endpoint(api.Finish, (*call).finish).recording(),
	endpoint(api.Mark, (*call).mark),
	endpoint(api.Seal, (*call).seal),
	endpoint(api.Resolve, (*call).resolve),
	endpoint(api.Verify, (*call).verify),
	endpoint(api.Compensate, (*call).compensate),
	endpoint(api.Import, (*call).importJournal),

	endpoint(api.Hold, (*call).hold),
	endpoint(api.HoldSource, (*call).holdSource),
	endpoint(api.Delete, (*call).delete),
	endpoint(api.Purge, (*call).purge),
	endpoint(api.Erase, (*call).erase),
	endpoint(api.Close, (*call).close),

	endpoint(api.Pause, (*call).pause),
	endpoint(api.RecoveryStatus, (*call).recoveryStatus),
	endpoint(api.RecoveryConfirm, (*call).recoveryConfirm),
	endpoint(api.RecoveryRelease, (*call).recoveryRelease),
	endpoint(api.RecoveryEnd, (*call).recoveryEnd),
	endpoint(api.Apply, (*call).apply),
	endpoint(api.Principals, (*call).principals),
	endpoint(api.AddPrincipal, (*call).addPrincipal),
	endpoint(api.RevokePrincipal, (*call).revokePrincipal),

	endpoint(api.IssueToken, (*call).issueToken),
	endpoint(api.Tokens, (*call).tokens),
	endpoint(api.RevokeToken, (*call).revokeToken),
	endpoint(api.IssueLink, (*call).issueLink),
)

// Endpoints lists every verb, by name.
func Endpoints() []Endpoint {
	return slices.SortedFunc(maps.Values(endpointsByName), func(a, b Endpoint) int { return strings.Compare(a.Name, b.Name) })
}

func verbNames() string { return strings.Join(slices.Sorted(maps.Keys(endpointsByName)), ", ") }

func byName(endpoints ...Endpoint) map[string]Endpoint {
	named := map[string]Endpoint{}
	for _, e := range endpoints {
		named[e.Name] = e
	}
	return named
}

func endpoint[Request, Reply any](verb api.Verb[Request, Reply], handle func(*call, context.Context, Request) (Reply, error)) Endpoint {
	return Endpoint{
		Name: verb.Name, Summary: verb.Summary, Request: reflect.TypeFor[Request](), Reply: reflect.TypeFor[Reply](),
		weight: commandWeight, timeout: commandTimeout,
		decode: func(body []byte) (any, error) {
			request := new(Request)
			return request, badRequest(json.Unmarshal(body, request, json.RejectUnknownMembers(true)))
		},
		handle: func(ctx context.Context, c *call, request any) (any, error) {
			typed, _ := request.(*Request)
			reply, err := handle(c, ctx, *typed)
			return &reply, err
		},
	}
}

// waiting is for await, which holds little for long and identifies its caller before it answers.
func (e Endpoint) waiting() Endpoint {
	e.weight, e.timeout, e.identifies = awaitWeight, e.timeout+api.MaxWait, true
	return e
}

// recording is for finish: an outcome is recordable whatever has become of the quota, its executor or the authority.
func (e Endpoint) recording() Endpoint {
	e.weight, e.identifies = 0, true
	e.decode = func(body []byte) (any, error) {
		request, err := readFinish(body)
		return &request, err
	}
	return e
}

// badRequest words a decoding error without quoting any value.
func badRequest(err error) error {
	if err == nil {
		return nil
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if _, syntax := errors.AsType[*jsontext.SyntacticError](err); syntax || !ok {
		return refuse(api.CodeInvalid, "%v", screen.Malformed(err))
	}
	member := screen.Quote(semantic.JSONPointer.LastToken())
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return refuse(api.CodeInvalid, "unknown member %s", member)
	case semantic.JSONPointer == "" || semantic.GoType == nil:
		return refuse(api.CodeInvalid, "the request must be a JSON object")
	}
	return refuse(api.CodeInvalid, "member %s must be %s", member, describeType(semantic.GoType))
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t.Name() == "Duration":
		return `a duration such as "30s"`
	case t.Name() == "Time":
		return "an RFC 3339 time"
	case kind == reflect.String:
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Int:
		return "a whole number"
	case kind == reflect.Slice:
		return "a list"
	}
	return "an object"
}
