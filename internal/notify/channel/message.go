package channel

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

// Event is an occasion for a message.
type Event string

// The occasions.
const (
	ReviewNeeded   Event = "review_needed"
	Escalated      Event = "escalated"
	OutcomeUnknown Event = "outcome_unknown"
	Settled        Event = "settled"
)

var headlines = map[Event]string{
	ReviewNeeded: "Review needed", Escalated: "Review escalated", OutcomeUnknown: "Outcome unknown", Settled: "Settled",
}

// sendTimeout bounds one try.
const sendTimeout = 15 * time.Second

// Message is one notification. Its ID is the same on every try, from every process.
type Message struct {
	ID    events.Digest `json:"-"`
	Event Event         `json:"-"`
	Time  time.Time     `json:"-"`

	events.Scope
	Handle    string             `json:"handle"`
	URL       string             `json:"url"`
	Kind      string             `json:"kind"`
	Tier      string             `json:"tier"`
	Requester string             `json:"requester"`
	Version   int                `json:"version"`
	Revision  int                `json:"revision"`
	Status    events.Status      `json:"status"`
	Next      api.Next           `json:"next"`
	Advice    string             `json:"advice"`
	EffectID  events.Digest      `json:"effect_id"`
	Outcome   events.OutcomeKind `json:"outcome,omitzero"`
	Verified  bool               `json:"verified"`
	ExpiresAt time.Time          `json:"expires_at,omitzero"`
	Words
}

// Words is all of a message that users wrote.
type Words struct {
	OperationID string             `json:"id,omitzero"`
	Summary     string             `json:"summary,omitzero"`
	Correlation events.Correlation `json:"correlation,omitzero"`
}

// headline holds only names, which have no character that means anything in a header or in markup.
func (m Message) headline() string {
	return fmt.Sprintf("%s: %s in %s", headlines[m.Event], m.Kind, m.Scope)
}

func (m Message) facts() string {
	text := fmt.Sprintf("%s\nRequested by %s, tier %s, version %d.", m.Advice, m.Requester, m.Tier, m.Version)
	if !m.ExpiresAt.IsZero() {
		text += " It expires on " + m.ExpiresAt.UTC().Format("2 Jan 2006 at 15:04 UTC") + "."
	}
	return text
}

// lines gives each of the words one labelled line.
func (w Words) lines() []string {
	var lines []string
	for _, part := range [][2]string{
		{"Summary", w.Summary}, {"ID", w.OperationID}, {"Run", w.Correlation.Run}, {"Thread", w.Correlation.Thread},
		{"Trace", w.Correlation.Trace}, {"Tool call", w.Correlation.ToolCall},
	} {
		if part[1] != "" {
			lines = append(lines, part[0]+": "+inert(part[1]))
		}
	}
	return lines
}

// linkable finds what chat and mail programs turn into links by themselves: a scheme's colon and a domain's dot.
var linkable = regexp.MustCompile(`://|[.。．｡]\pL\pL`)

// inert keeps text on one short line with nothing hidden, and nothing in it to click.
func inert(text string) string {
	const longest = 500
	text = linkable.ReplaceAllStringFunc(screen.Visible(text), func(match string) string {
		first := string([]rune(match)[0])
		return "[" + first + "]" + strings.TrimPrefix(match, first)
	})
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return text
}

// forPeople makes a Sender of one try. A filter that objects to a requester's
// words must not keep the message from reviewers, nor hold up those behind it.
type forPeople func(context.Context, Message) error

func (try forPeople) Send(ctx context.Context, m Message) error {
	err := try(ctx, m)
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Refused && m.Words != (Words{}) {
		m.Words = Words{}
		return try(ctx, m)
	}
	return err
}
