package events

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	cloudevent "github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Format is the version of the stored format that this code writes.
const Format = 1

// Failures to read history.
var (
	// ErrCorrupt means that history does not verify or replay.
	ErrCorrupt = errors.New("corrupt history")
	// ErrNewerFormat means that a valid event was written by a later release.
	ErrNewerFormat = errors.New("the event is in a newer format; upgrade this process")
)

// Corrupt makes an ErrCorrupt. The cause must hold no user text, since it is logged.
func Corrupt(cause string) error { return fmt.Errorf("%w: %s", ErrCorrupt, cause) }

// Record is an event with its place in a chain.
type Record struct {
	Address  Address
	Revision int
	Prev     Link
	Time     time.Time
	// Nonce tells apart two writers that would otherwise store the same bytes.
	Nonce  string
	Event  Event
	Filing Filing
	// Link is known once the record is stored; it is not part of the bytes.
	Link Link
}

// AuditID names the event by scope, operation and revision.
func (r Record) AuditID() string {
	return r.Address.String() + "/" + r.Address.Handle + "/" + strconv.Itoa(r.Revision)
}

// StartsReplay reports whether a reader needs nothing older than this record.
func (r Record) StartsReplay() bool {
	switch r.Event.(type) {
	case Purged, Closed:
		return true
	}
	return r.Prev.Seq == 0
}

// Stored is a record as the stream holds it.
type Stored struct {
	Subject   string `json:"subject"`
	Seq       uint64 `json:"seq"`
	Data      []byte `json:"data"`
	Signature string `json:"signature"`
	// After is the sequence that the server checked to be the subject's last when
	// it stored this message. It is nil if the message was stored unchecked.
	After *uint64 `json:"after"`
}

type payload[Body any] struct {
	Nonce   string `json:"nonce"`
	Prev    Link   `json:"prev,omitzero"`
	Filing  Filing `json:"filing,omitzero"`
	Payload Body   `json:"event"`
}

// Verbatim keeps the strings of raw JSON values as their author wrote them.
var Verbatim = jsontext.PreserveRawStrings(true)

// envelope is a structured CloudEvent. It is written in one pass with its data, which the SDK's writer would copy again.
type envelope[Data any] struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject"`
	ContentType string    `json:"datacontenttype"`
	Time        time.Time `json:"time"`
	Format      int       `json:"format"`
	Revision    int       `json:"revision"`
	Data        Data      `json:"data"`
}

// Wrap returns the CloudEvent that says what happened at a record's place in its chain.
func Wrap[Data any](r *Record, what Type, data Data) ([]byte, error) {
	return json.Marshal(&envelope[Data]{
		SpecVersion: cloudevent.CloudEventsVersionV1, ID: r.AuditID(), Source: r.Address.source(),
		Type: TypePrefix + string(what), Subject: r.Address.Handle, ContentType: cloudevent.ApplicationJSON,
		Time: r.Time.UTC(), Format: Format, Revision: r.Revision, Data: data,
	}, Verbatim)
}

func (a Address) source() string { return "/countersign/" + strings.TrimSuffix(a.String(), "/") }

// MaxRevision is the largest integer that a CloudEvents extension holds.
const MaxRevision = 1<<31 - 1

// Encode returns the bytes to sign and store: a structured CloudEvent.
func Encode(r Record) ([]byte, error) {
	if r.Revision < 1 || r.Revision > MaxRevision {
		return nil, fmt.Errorf("revision %d is out of range", r.Revision)
	}
	return Wrap(&r, TypeOf(r.Event), payload[Event]{r.Nonce, r.Prev, r.Filing, r.Event})
}

// Open verifies a stored message and only then decodes it.
func Open(s Stored, keys Keyring) (Record, error) {
	key, err := keys.Admits(s.Signature, s.Seq)
	if err != nil {
		return Record{}, err
	}
	if err := key.Verify(s.Data, s.Signature); err != nil {
		return Record{}, err
	}
	r, err := Decode(s.Subject, s.Data)
	if err != nil {
		return Record{}, err
	}
	r.Link = Link{Seq: s.Seq, Hash: Sum(s.Data)}
	return r, r.Fits(s, keys)
}

// Fits checks what a signature cannot: that the record's bytes were stored by
// the right key, on their own subject, straight after their predecessor.
func (r Record) Fits(s Stored, keys Keyring) error {
	key, err := keys.Admits(s.Signature, s.Seq)
	switch {
	case err != nil:
		return err
	case key.Use != KeyFor(r.Event):
		return Corrupt("it is signed with the wrong key for its type")
	case r.Address.Subject() != s.Subject:
		return Corrupt("it was moved from another subject")
	case s.After == nil || (r.Address.IsOperation() && *s.After != r.Prev.Seq):
		return Corrupt("it was published again or out of turn")
	}
	return nil
}

// Decode reads bytes from Encode. It checks no signature: use Open on stored data.
func Decode(subject string, data []byte) (r Record, err error) {
	defer func() {
		if recover() != nil { // The CloudEvents decoder panics on some malformed input.
			r, err = Record{}, Corrupt("it is not a CloudEvent")
		}
	}()
	var ce cloudevent.Event
	if ce.UnmarshalJSON(data) != nil {
		return Record{}, Corrupt("it is not a CloudEvent")
	}
	extensions := ce.Extensions()
	format, _ := extensions["format"].(int32)
	revision, _ := extensions["revision"].(int32)
	entry, known := byName[Type(strings.TrimPrefix(ce.Type(), TypePrefix))]
	address, err := ParseSubject(subject)
	switch {
	case format > Format:
		return Record{}, ErrNewerFormat
	case format != Format || revision < 1 || !known:
		return Record{}, Corrupt("its format, revision or type is not valid")
	case err != nil || ce.Source() != address.source() || ce.Subject() != address.Handle:
		return Record{}, Corrupt("it was moved from another subject")
	}
	p, err := entry.decode(ce.Data())
	if err != nil {
		return Record{}, err
	}
	return Record{
		Address: address, Revision: int(revision), Prev: p.Prev, Time: ce.Time(),
		Nonce: p.Nonce, Event: p.Payload, Filing: p.Filing,
	}, nil
}
