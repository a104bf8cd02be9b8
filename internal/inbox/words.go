package inbox

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

// label is a few words and the class that colours them.
type label struct{ Text, Tone string }

const (
	toneOpen  = "open"
	toneGood  = "good"
	toneBad   = "bad"
	toneDoubt = "doubt"
	toneQuiet = "quiet"
)

var statusLabels = map[events.Status]label{
	events.StatusPending:         {"Needs review", toneOpen},
	events.StatusClaimed:         {"Claimed", toneOpen},
	events.StatusEscalated:       {"Escalated", toneDoubt},
	events.StatusApproved:        {"Waiting to run", toneOpen},
	events.StatusBlocked:         {"Blocked", toneBad},
	events.StatusRejected:        {"Rejected", toneBad},
	events.StatusExpired:         {"Expired", toneQuiet},
	events.StatusCanceled:        {"Canceled", toneQuiet},
	events.StatusResuming:        {"Sent", toneOpen},
	events.StatusCompleted:       {"Done", toneGood},
	events.StatusExecutionFailed: {"Failed", toneBad},
	events.StatusTombstoned:      {"Deleted", toneQuiet},
	events.StatusQuarantined:     {"Quarantined", toneDoubt},
}

// standing says plainly where an operation stands. It keeps apart what a verifier found and what people said.
func standing(b api.Brief) label {
	switch completed := b.Status == events.StatusCompleted; {
	case !b.UnknownSince.IsZero():
		return label{"Outcome unknown", toneDoubt}
	case completed && b.Verified:
		return label{"Done, verified", toneGood}
	case completed && b.Attested != "":
		return label{"Done, attested", toneGood}
	case completed:
		return label{"Done, not verified", toneGood}
	case b.Status == events.StatusExecutionFailed && b.Attested != "":
		return label{"Did not happen", toneBad}
	}
	return statusLabels[b.Status]
}

var outcomeLabels = map[events.OutcomeKind]label{
	events.Succeeded:        {"The target accepted it", toneGood},
	events.FailedBeforeSend: {"Nothing was sent", toneBad},
	events.FailedAfterSend:  {"The target refused it", toneBad},
	events.UnknownOutcome:   {"The call gave no definite answer", toneDoubt},
}

var verdictLabels = map[events.Answer]label{
	events.Present: {"The target shows the effect", toneGood},
	events.Absent:  {"The target shows no effect", toneDoubt},
	events.Unknown: {"The target could not say", toneDoubt},
}

var eventLabels = map[events.Type]label{
	"proposed":             {"proposed this", toneQuiet},
	"edited":               {"edited the action", toneOpen},
	"reopened":             {"reopened this", toneOpen},
	"claimed":              {"claimed the review", toneQuiet},
	"approved":             {"approved", toneGood},
	"rejected":             {"rejected", toneBad},
	"canceled":             {"canceled this", toneBad},
	"escalated":            {"escalated the review", toneDoubt},
	"imported":             {"imported the receipt", toneQuiet},
	"held":                 {"placed a legal hold", toneQuiet},
	"hold-lifted":          {"lifted the legal hold", toneQuiet},
	"viewed":               {"opened the sensitive view", toneQuiet},
	"tombstoned":           {"deleted this", toneQuiet},
	"expired":              {"Time ran out", toneQuiet},
	"authorization-denied": {"Blocked", toneBad},
	"prechecked":           {"Checked at the target before sending", toneQuiet},
}

// eventBody is what the timeline reads from an event of any type.
type eventBody struct {
	By       string         `json:"by"`
	Version  int            `json:"version"`
	Attempt  int            `json:"attempt"`
	Action   jsontext.Value `json:"action"`
	Reason   string         `json:"reason"`
	Purpose  string         `json:"purpose"`
	Cause    string         `json:"cause"`
	Happened bool           `json:"happened"`
	Result   events.Result  `json:"result"`
	Verdict  events.Verdict `json:"verdict"`
}

// moment is one line of the timeline.
type moment struct {
	Type events.Type
	Time time.Time
	eventBody
}

// Label says what happened. It follows the actor's name, if there is one.
func (m moment) Label() label {
	switch {
	case m.Type == "intent":
		return label{fmt.Sprintf("Attempt %d began", m.Attempt), toneQuiet}
	case m.Type == "outcome":
		return outcomeLabels[m.Result.Outcome]
	case m.Type == "reconciled":
		return verdictLabels[m.Verdict.Answer]
	case m.Type == "resolved" && m.Happened:
		return label{"attested that it happened", toneGood}
	case m.Type == "resolved":
		return label{"attested that it did not happen", toneBad}
	case m.Type == "escalated" && m.By == "":
		return label{"Escalated by the timer", toneDoubt}
	}
	return cmp.Or(eventLabels[m.Type], label{string(m.Type), toneQuiet})
}

// Detail is what the system recorded besides; people's own words are in Reason and Purpose.
func (m moment) Detail() string {
	switch {
	case m.Type != "reconciled" && m.Verdict.Answer != "":
		return verdictLabels[m.Verdict.Answer].Text
	case m.Version > 1 && m.By != "":
		return fmt.Sprintf("version %d", m.Version)
	}
	return spaced(cmp.Or(m.Cause, m.Result.Class, m.Verdict.Reason))
}

// spaced makes words of a code.
var spaced = strings.NewReplacer("_", " ", "-", " ").Replace

// sentence makes a refusal's message stand on its own.
func sentence(message string) string {
	first, size := utf8.DecodeRuneInString(message)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(message[size:], ".") + "."
}

// relative is the text of a time for a browser without scripts; inbox.js keeps it current.
func relative(t time.Time) string {
	const day = 24 * time.Hour
	gap, form := time.Until(t), "in %s"
	if gap < 0 {
		gap, form = -gap, "%s ago"
	}
	switch {
	case gap < time.Minute:
		return fmt.Sprintf(form, "moments")
	case gap < time.Hour:
		return fmt.Sprintf(form, fmt.Sprintf("%d min", gap/time.Minute))
	case gap < 2*day:
		return fmt.Sprintf(form, fmt.Sprintf("%d h", gap/time.Hour))
	}
	return fmt.Sprintf(form, fmt.Sprintf("%d days", gap/day))
}
