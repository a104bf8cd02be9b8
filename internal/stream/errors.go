package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrWrongSequence means that a compare-and-swap found another last message.
	ErrWrongSequence = errors.New("the subject has another last message")
	// ErrInFlight means that a compare-and-swap was not judged, because another write to its subject is under way.
	ErrInFlight = errors.New("another write to the subject is in flight")
	// ErrBatchTooLarge means that the server takes fewer messages in one batch.
	ErrBatchTooLarge = errors.New("the batch is over the NATS server's jetstream.limits.batch.max_msgs")
)

// Server error codes for which the client library has no name.
const (
	codeNoPeers             jetstream.ErrorCode = 10005
	codeOffline             jetstream.ErrorCode = 10118
	codeClusterNotAvailable jetstream.ErrorCode = 10008
	codeNotLeader           jetstream.ErrorCode = 10009
	codeWriteInFlight       jetstream.ErrorCode = 10164
	codeBatchTooLarge       jetstream.ErrorCode = 10199
)

var byCode = map[jetstream.ErrorCode]error{
	jetstream.JSErrCodeMessageNotFound:         ErrNoMessage,
	jetstream.JSErrCodeStreamNotFound:          ErrNoStream,
	jetstream.JSErrCodeStreamWrongLastSequence: ErrWrongSequence,
	codeWriteInFlight:                          ErrInFlight,
	codeClusterNotAvailable:                    ErrUnreachable,
	codeBatchTooLarge:                          ErrBatchTooLarge,
	codeNotLeader:                              ErrUnreachable,
}

func translate(err error) error {
	if errors.Is(err, nats.ErrNoResponders) {
		return ErrUnreachable
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && byCode[refusal.ErrorCode] != nil {
		return byCode[refusal.ErrorCode]
	}
	return err
}

// Refused reports whether the server said no for a reason that has no name in this package, such as a full disk.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal != nil
}

// Passing reports whether an election, or a server that comes back, can cure the error.
func Passing(err error) bool {
	err = translate(err)
	refusal, _ := errors.AsType[*jetstream.APIError](err)
	return errors.Is(err, ErrUnreachable) || errors.Is(err, ErrInFlight) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrDisconnected) || errors.Is(err, nats.ErrReconnectBufExceeded) ||
		(refusal != nil && (refusal.ErrorCode == codeNoPeers || refusal.ErrorCode == codeOffline))
}

// Retry spaces out the tries of one request. Patience counts from the first failure.
type Retry struct {
	Patience time.Duration
	deadline time.Time
	pause    time.Duration
}

// Wait pauses before the next try, and reports whether there should be one.
func (r *Retry) Wait(ctx context.Context) bool {
	if r.deadline.IsZero() {
		r.deadline = time.Now().Add(r.Patience)
	}
	r.pause = min(2*r.pause+time.Millisecond, 250*time.Millisecond)
	return time.Now().Before(r.deadline) && Sleep(ctx, r.pause)
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
