package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/verifiers"
)

// outbox is a folder from which a bank's software reads payment orders, one file
// each. The bank leaves the files in place, and puts one named CLOSED there
// while it takes no orders.
type outbox struct {
	dir string
	// flush makes a file or folder durable.
	flush func(ctx context.Context, path string) error
}

func newOutbox(dir string) *outbox { return &outbox{dir: dir, flush: fsync} }

func fsync(_ context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Address lets Countersign notice that the outbox has moved since an attempt.
func (o *outbox) Address() string { return o.dir }

func fileName(e connectors.Effect) string { return e.EffectID.Hex() + ".json" }

// Call has one step that takes effect, the link. A failure before it is
// "not sent", and a failure after it is unknown.
func (o *outbox) Call(ctx context.Context, e connectors.Effect) events.Result {
	if _, err := os.Stat(filepath.Join(o.dir, "CLOSED")); err == nil {
		return events.Result{Outcome: events.FailedAfterSend, VendorCode: "closed", NotProcessed: true}
	}
	draft, err := os.CreateTemp(o.dir, ".draft-")
	if err != nil {
		return connectors.NotSent(connectors.ClassUnreachable)
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(e.Action)
	if errors.Join(err, draft.Sync(), draft.Close(), ctx.Err()) != nil {
		return connectors.NotSent(connectors.ClassUnreachable)
	}
	// A link never replaces a file, so the outbox deduplicates on the effect ID.
	if err = os.Link(draft.Name(), filepath.Join(o.dir, fileName(e))); err == nil || errors.Is(err, fs.ErrExist) {
		err = o.flush(ctx, o.dir)
	}
	if err != nil {
		return connectors.Unanswered(ctx, err)
	}
	return events.Result{Outcome: events.Succeeded, ExternalID: fileName(e)}
}

// Verify says absent only when the folder is there and the file is not.
func (o *outbox) Verify(ctx context.Context, q verifiers.Query) events.Verdict {
	order, err := os.ReadFile(filepath.Join(o.dir, fileName(q.Effect)))
	_, folderErr := os.Stat(o.dir)
	verdict := events.Verdict{Answer: events.Unknown, Verifier: "outbox/1", Evidence: events.Sum(order)}
	switch {
	case ctx.Err() != nil || folderErr != nil || err != nil && !errors.Is(err, fs.ErrNotExist):
		verdict.Reason = verifiers.ReasonUnreachable
	case err != nil:
		verdict.Answer, verdict.Reason = events.Absent, verifiers.ReasonNotFound
	case !bytes.Equal(order, q.Action):
		verdict.Reason = verifiers.ReasonMismatch
	default:
		verdict.Answer, verdict.Reason, verdict.ExternalID = events.Present, verifiers.ReasonFound, fileName(q.Effect)
	}
	return verdict
}
