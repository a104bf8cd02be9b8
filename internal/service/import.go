package service

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

var (
	errForeign  = errors.New("the line is for another scope")
	errFinished = errors.New("the operation has been dispatched or deleted")
)

func (c *call) importJournal(ctx context.Context, r api.ImportRequest) (report api.ImportReport, err error) {
	if len(r.Key) < api.MinSecret {
		err = inMember("key", fmt.Errorf("it needs at least %d bytes", api.MinSecret))
	}
	if err = cmp.Or(c.needs(policy.RoleOperator), err, checkCount("lines", len(r.Lines), api.MaxLimit)); err != nil {
		return report, err
	}
	results := make([]error, len(r.Lines))
	var lines sync.WaitGroup
	for i, line := range r.Lines {
		lines.Go(func() { results[i] = c.importLine(ctx, line, r.Key) })
	}
	lines.Wait()
	for i, err := range results {
		switch {
		case err == nil:
			report.Imported++
		case errors.Is(err, errForeign):
			report.Foreign++
		case errors.Is(err, errFinished):
			report.Finished++
		default:
			report.Refused = append(report.Refused, api.RefusedLine{Line: i + 1, Error: c.refusalFor(err)})
		}
	}
	return report, nil
}

func (c *call) importLine(ctx context.Context, line jsontext.Value, key []byte) error {
	r, err := readReceipt(line, key)
	if err != nil {
		return err
	}
	if r.Scope != c.caller.String() {
		return errForeign
	}
	if _, listed := c.project.Policy.Action(r.Kind); !listed {
		return refuse(api.CodeInvalid, "kind: the policy lists no action kind %s", screen.Quote(r.Kind))
	}
	address := c.addressOf(r.ID)
	imported := events.Imported{
		By: c.caller.Name, ID: r.ID, Kind: r.Kind, ActionDigest: r.ActionDigest, FinishedAt: r.Time,
		Result: screen.Result(events.Result{Outcome: events.Succeeded, Fields: r.Result}), Verification: "hmac-sha256",
	}
	_, stored, err := c.tenant.Update(ctx, address, func(op review.Operation, now time.Time) (events.Event, error) {
		imported.RetainUntil = c.project.Policy.DefaultRetainUntil(now)
		return op.Import(imported, now)
	})
	if err == nil && !stored {
		return errFinished
	}
	return err
}

// readReceipt checks a line's hmac member: the hex HMAC-SHA-256 of the canonical JSON of its other members.
func readReceipt(line jsontext.Value, key []byte) (r api.ImportedReceipt, err error) {
	var signed struct {
		HMAC string         `json:"hmac"`
		Rest jsontext.Value `json:",embed"`
	}
	if err := json.Unmarshal(line, &signed); err != nil {
		return r, badRequest(err)
	}
	canonical, err := events.Canonical(signed.Rest)
	mac := hmac.New(sha256.New, key)
	mac.Write(canonical)
	claimed, _ := hex.DecodeString(signed.HMAC) // A malformed one fails the comparison.
	if err != nil || !hmac.Equal(mac.Sum(nil), claimed) {
		return r, refuse("bad_hmac", "the line's hmac does not match its content under this key")
	}
	if err := json.Unmarshal(signed.Rest, &r, json.RejectUnknownMembers(true)); err != nil {
		return r, badRequest(err)
	}
	if r.Time.IsZero() {
		err = inMember("time", errMissing)
	}
	return r, cmp.Or(err, checkRequired("id", r.ID), checkLabel("id", r.ID), checkDigest("action_digest", r.ActionDigest))
}
