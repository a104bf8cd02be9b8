// Package httpcheck is the verifier for HTTP targets.
//
// Whatever the config's conditions say, a redirect, a refusal of access, a rate
// limit, a server error and a cut-off body are unknown. A list is absent only
// when every page was read and understood, and paging never leaves the
// configured host.
package httpcheck

import (
	"context"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/verifiers"
)

const version = "http/1"

// Reasons for unknown that only this verifier gives. It also gives status_<code>.
const (
	ReasonAmbiguous   = "both_conditions_hold"
	ReasonMorePages   = "more_pages"
	ReasonForeignPage = "next_page_on_other_host"
)

// Verifier asks one HTTP target.
type Verifier struct {
	endpoint                    *httpcall.Endpoint
	present, absent, externalID *bind.Expression
	fields                      map[string]*bind.Expression
	list                        *list
}

// New checks the config and reads its secrets. It makes no connection.
func New(config Config, secrets *secret.Reader) (*Verifier, error) {
	v, err := config.compile()
	if err == nil {
		err = v.endpoint.Open(secrets)
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

// Close drops idle connections and lets queries in flight finish.
func (v *Verifier) Close() { v.endpoint.Close() }

// Verify implements verifiers.Verifier.
func (v *Verifier) Verify(ctx context.Context, query verifiers.Query) events.Verdict {
	values := bind.Effect(query.Effect)
	values.SetLazy("result", func() expr.Value {
		// A result that cannot be encoded or decoded reads as one that was never recorded.
		raw, _ := json.Marshal(query.Result)
		if result, err := expr.FromJSON(raw); err == nil {
			return result
		}
		return expr.String("")
	})
	var verdict events.Verdict
	switch message, err := v.endpoint.Fill(values); {
	case err != nil:
		verdict = verifiers.Unsure(verifiers.ReasonBadQuery)
	case v.list != nil:
		verdict = v.search(ctx, message, values)
	default:
		verdict = v.lookUp(ctx, message, values)
	}
	verdict.Verifier = version
	return verdict
}

// fetch binds the answer to values, or gives the reason why it proves nothing.
func (v *Verifier) fetch(ctx context.Context, m httpcall.Message, values bind.Values) (resp httpcall.Response, reason string) {
	m.Header.Set("Cache-Control", "no-cache") // A cached 404 would outlast the target's lag.
	resp, err := v.endpoint.Send(ctx, m)
	missing := resp.Status == http.StatusNotFound || resp.Status == http.StatusGone
	switch {
	case err != nil:
		return resp, verifiers.ReasonUnreachable
	case !resp.OK() && !missing:
		return resp, statusReason(resp)
	case resp.CutOff:
		return resp, verifiers.ReasonUnclearAnswer
	}
	resp.Bind(values)
	return resp, ""
}

func statusReason(resp httpcall.Response) string { return "status_" + strconv.Itoa(resp.Status) }

func (v *Verifier) lookUp(ctx context.Context, m httpcall.Message, values bind.Values) events.Verdict {
	resp, reason := v.fetch(ctx, m, values)
	if reason != "" {
		return verifiers.Unsure(reason)
	}
	present, err := v.present.Bool(values)
	absent := v.absent.Holds(values)
	var verdict events.Verdict
	switch {
	case present && absent:
		verdict = verifiers.Unsure(ReasonAmbiguous)
	case present:
		return v.found(resp.Body, values)
	case absent && (nextLink(resp.Header) != "" || resp.Status == http.StatusPartialContent):
		verdict = verifiers.Unsure(ReasonMorePages)
	case absent:
		verdict = events.Verdict{Answer: events.Absent, Reason: verifiers.ReasonNotFound}
	case !resp.OK():
		verdict = verifiers.Unsure(statusReason(resp))
	case err != nil:
		verdict = verifiers.Unsure(verifiers.ReasonUnclearAnswer)
	default:
		verdict = verifiers.Unsure(verifiers.ReasonMismatch)
	}
	verdict.Evidence = events.Sum(resp.Body)
	return verdict
}

func (v *Verifier) found(evidence jsontext.Value, values bind.Values) events.Verdict {
	return events.Verdict{
		Answer: events.Present, Reason: verifiers.ReasonFound, Evidence: events.Sum(evidence),
		ExternalID: v.externalID.TextOr(values, bind.MemberText(evidence, "id")),
		Fields:     bind.Fields(v.fields, values),
	}
}
