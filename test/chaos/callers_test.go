//go:build unix && !race

package chaos_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/test/chaos/check"
)

func (c *cluster) credentialsFile(name string) string {
	return datadir.CredentialsFile(c.layout.Path(string(keys.Service)), scope, name)
}

// as gives a principal's connection, or nil if the test has failed.
func (c *cluster) as(name string) *client.Client {
	c.mu.Lock()
	caller := c.clients[name]
	c.mu.Unlock()
	if caller != nil {
		return caller
	}
	credentials := must(client.ReadCredentials(c.credentialsFile(name)))
	if !c.until(name+" connects", func() bool {
		caller, _ = client.Connect(c.callerURL, credentials, c.callerOptions...)
		return caller != nil
	}) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if first := c.clients[name]; first != nil {
		caller.Close()
		return first
	}
	c.clients[name] = caller
	return caller
}

// answer is how a command fared.
type answer struct {
	// code is empty if the command was accepted.
	code string
	// firstSent is earlier than sent if a try went unanswered.
	firstSent, sent, received time.Duration
}

// ask sends a command until it gets a definite answer. It does not use the
// client's own retries, which would hide the tries that went unanswered.
func ask[Request, Reply any](c *cluster, by string, verb api.Verb[Request, Reply], request Request) (reply Reply, a answer) {
	caller, body := c.as(by), must(json.Marshal(request, events.Verbatim))
	a = answer{code: check.Unanswered, firstSent: -1}
	if caller == nil {
		return reply, a
	}
	c.until(fmt.Sprintf("%s %s is answered", verb.Name, body), func() bool {
		if a.sent = c.now(); a.firstSent < 0 {
			a.firstSent = a.sent
		}
		msg, err := caller.Conn().Request(caller.Caller().Subject(verb.Name), body, c.answerWithin)
		var failure api.Failure
		switch a.received = c.now(); {
		case err != nil || json.Unmarshal(msg.Data, &failure) != nil:
		case failure.Error == nil && json.Unmarshal(msg.Data, &reply) == nil:
			a.code = ""
		case failure.Error != nil && failure.Error.Code != api.CodeUnavailable && failure.Error.Code != api.CodeBusy:
			a.code = failure.Error.Code
		}
		if a.code == check.Unanswered {
			time.Sleep(100 * time.Millisecond)
		}
		return a.code != check.Unanswered
	})
	return reply, a
}

// demand is ask for a command that must be accepted.
func demand[Request, Reply any](c *cluster, by string, verb api.Verb[Request, Reply], request Request) (Reply, answer) {
	reply, a := ask(c, by, verb, request)
	if a.code != "" && !c.t.Failed() {
		c.t.Errorf("%s %+v: %s", verb.Name, request, a.code)
	}
	return reply, a
}

// job is one operation, and keeps what its callers were told.
type job struct {
	c      *cluster
	kind   kind
	amount int
	mood   string
	ref    api.Ref

	mu sync.Mutex
	check.Operation
}

func (c *cluster) newJob(id string, k kind, amount int, mood string) *job {
	j := &job{c: c, kind: k, amount: amount, mood: mood, ref: api.Ref{ID: id}}
	j.Operation = check.Operation{ID: id, Kind: k.String(), Quorum: 2, Dedupes: k.dedupes, Truthful: k.truthful()}
	if amount == allowed {
		j.Quorum = 0
	}
	return j
}

// judged puts the job before the checker.
func (j *job) judged() *job {
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	j.c.jobs = append(j.c.jobs, j)
	return j
}

func (j *job) key(version int) string { return check.EffectID(scope.String(), j.ID, version) }

func (j *job) subject() string {
	return events.Address{Scope: scope, Handle: j.c.keys.Digest(scope, "id", j.ID)}.Subject()
}

// action holds numbers that a careless decoder would change.
func (j *job) action(version int) string {
	return fmt.Sprintf(`{"version":%d,"amount":%d,"mood":%q,"rate":10.10,"account":9007199254740993}`, version, j.amount, j.mood)
}

func viewOf(op api.Operation) check.View {
	view := check.View{Revision: op.Revision, Version: op.Version, Status: string(op.Status), Claimant: op.Claimant, Verified: op.Verified}
	for _, vote := range op.Votes {
		if vote.Approves {
			view.Approvers = append(view.Approvers, vote.By)
		}
	}
	return view
}

// tell sends a command about the job and notes the answer.
func tell[Request any](j *job, command check.Command, verb api.Verb[Request, api.Operation], request Request) api.Operation {
	op, a := ask(j.c, command.By, verb, request)
	command.Verb = verb.Name
	j.note(command, op, a)
	return op
}

func (j *job) note(command check.Command, op api.Operation, a answer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if a.firstSent < a.sent {
		command.Call, command.Code = a.firstSent, check.Unanswered
		j.Commands, command.Repeat = append(j.Commands, command), true
	}
	command.Call, command.Return, command.Code, command.Saw = a.sent, a.received, a.code, viewOf(op)
	j.Commands = append(j.Commands, command)
}

func (j *job) proposal() api.ProposeRequest {
	return api.ProposeRequest{Kind: j.Kind, ID: j.ID, Action: []byte(j.action(1))}
}

func (j *job) propose() {
	tell(j, check.Command{By: "agent", Action: j.action(1)}, api.Propose, j.proposal())
}

func (j *job) at(version int) api.ActRequest { return api.ActRequest{Ref: j.ref, Version: version} }

func (j *job) act(by string, verb api.Verb[api.ActRequest, api.Operation], version int) {
	tell(j, check.Command{By: by, Version: version}, verb, j.at(version))
}

func (j *job) approve(version int) {
	j.act("ann", api.Approve, version)
	j.act("bob", api.Approve, version)
}

func (j *job) edit() api.Operation {
	return tell(j, check.Command{By: "editor", Version: 1, Action: j.action(2)}, api.Edit, api.EditRequest{ActRequest: j.at(1), Action: []byte(j.action(2))})
}

func (j *job) get() api.Operation { return tell(j, check.Command{By: "ops"}, api.Get, j.ref) }

// peek reads without adding to the evidence.
func (j *job) peek() api.Operation {
	op, _ := ask(j.c, "ops", api.Get, j.ref)
	return op
}

func (j *job) await(what string, holds func(api.Operation) bool) {
	var op api.Operation
	if failed := j.c.t.Failed(); !j.c.until(j.ID+" "+what, func() bool { op = j.peek(); return holds(op) }) && !failed {
		j.c.t.Logf("%s is %s, outcome %q, %d attempts, verdict %q", j.ID, op.Status, op.Outcome, op.Attempts, op.Verdict.Answer)
	}
}

// call is what a caller does when it is told to run.
func (j *job) call(ctx context.Context, a client.Attempt) (events.Result, error) {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, j.c.target.URL+"/"+j.Kind, bytes.NewReader(a.Action)))
	request.Header.Set("Idempotency-Key", string(a.EffectID))
	request.Close, request.GetBody = true, nil // The transport must not resend by itself.
	response, err := j.c.target.Client().Do(request)
	if err != nil {
		return events.Result{}, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusCreated:
		return events.Result{}, nil
	case http.StatusBadRequest:
		return events.Result{}, client.ErrRefused
	}
	return events.Result{}, errors.New(response.Status)
}

// do runs a caller-run job through the Go client, as an agent that starts over after any error would.
func (j *job) do() {
	agent := j.c.as("agent")
	j.c.until(j.ID+" is done", func() bool {
		if agent == nil {
			return false
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience/2)
		defer cancel()
		sent := j.c.now()
		op, err := agent.Do(ctx, api.BeginRequest{ProposeRequest: api.ProposeRequest{ID: j.ID}, Lease: events.Duration(3 * time.Second)}, j.call)
		if err == nil {
			j.note(check.Command{Verb: "get"}, op, answer{firstSent: sent, sent: sent, received: j.c.now()})
		}
		return err == nil || errors.Is(err, client.ErrStopped) || errors.Is(err, client.ErrUnknownOutcome)
	})
}

// hire adds a reviewer.
func (c *cluster) hire(name string) {
	key := must(datadir.EnsureKey(c.layout.Path(string(keys.Service)), scope, name))
	demand(c, "ops", api.AddPrincipal, events.Principal{Name: name, Roles: []string{"reviewer"}, Key: key})
}

func (c *cluster) revoke(name string) {
	_, a := demand(c, "ops", api.RevokePrincipal, api.RevokeRequest{Name: name})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run.Revoked[name] = a.received
	if caller := c.clients[name]; caller != nil {
		caller.Close()
	}
}

// pause holds back the guarded kind until lift is called.
func (c *cluster) pause() (lift func()) {
	request := api.PauseRequest{Pause: events.Pause{Kind: guarded.String()}}
	_, paused := demand(c, "ops", api.Pause, request)
	return func() {
		request.Lift = true
		_, lifted := demand(c, "ops", api.Pause, request)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.run.Paused[request.Kind] = append(c.run.Paused[request.Kind], check.Span{From: paused.received, To: lifted.firstSent})
	}
}
