package service

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

var errMissing = errors.New("it is required")

// checkLabel is for ids and references, which people compare by eye.
func checkLabel(member, label string) error {
	if strings.ContainsFunc(label, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		return inMember(member, errors.New("it holds a control character"))
	}
	return inMember(member, screen.Text(label, screen.MaxID))
}

func checkReason(reason string) error {
	return inMember("reason", screen.Text(reason, screen.MaxReason))
}

func checkRequired(member, text string) error {
	if strings.TrimSpace(text) == "" {
		return inMember(member, errMissing)
	}
	return inMember(member, screen.Text(text, screen.MaxReason))
}

func checkVersion(version int) error {
	if version < 1 {
		return inMember("version", errors.New("name the version that you saw, from 1"))
	}
	return nil
}

func checkDigest(member string, d events.Digest) error {
	if !d.Valid() {
		return inMember(member, errors.New(`a digest is "sha256:" and 64 lower-case hex digits`))
	}
	return nil
}

func checkCount(member string, count, limit int) error {
	if count > limit {
		return inMember(member, fmt.Errorf("%w of %d items", screen.ErrTooLarge, limit))
	}
	return nil
}

// readSecret gives the digest of a nonce or resume token; an empty one has none.
func readSecret(member, secret string) (events.Digest, error) {
	switch {
	case secret == "":
		return "", nil
	case len(secret) < api.MinSecret:
		return "", inMember(member, fmt.Errorf("it needs at least %d random characters", api.MinSecret))
	}
	return events.Sum([]byte(secret)), nil
}

// readDraft screens what a new version is made from. A nil action stays nil.
func (c *call) readDraft(action jsontext.Value, token, reason string) (d events.Draft, err error) {
	d = events.Draft{By: c.caller.Name, Reason: reason}
	if d.TokenDigest, err = readSecret("resume_token", token); err != nil || len(action) == 0 {
		return d, cmp.Or(err, checkReason(reason))
	}
	if d.Action, err = screen.JSON(action, screen.MaxAction); err == nil {
		d.ActionDigest, err = events.DigestJSON(d.Action)
	}
	if err == nil && d.Action.Kind() == 'n' {
		err = errMissing
	}
	return d, cmp.Or(inMember("action", err), checkReason(reason))
}

func readGrounds(g events.Grounds) (_ events.Grounds, err error) {
	if len(g.Presentation) > 0 {
		if g.Presentation, err = screen.JSON(g.Presentation, screen.MaxPresentation); err != nil {
			return g, inMember("presentation", err)
		}
	}
	if g.Source != (events.SourceReceipt{}) {
		err = cmp.Or(checkRequired("source_receipt.id", g.Source.ID), checkLabel("source_receipt.id", g.Source.ID),
			checkDigest("source_receipt.digest", g.Source.Digest))
	}
	err = cmp.Or(err, checkCount("evidence", len(g.Evidence), screen.MaxListed))
	for _, pin := range g.Evidence {
		err = cmp.Or(err, checkRequired("evidence.id", pin.ID), checkLabel("evidence.id", pin.ID),
			checkLabel("evidence.version", pin.Version), checkDigest("evidence.digest", pin.Digest))
	}
	return g, cmp.Or(err, checkCorrelation(g.Correlation))
}

func checkCorrelation(c events.Correlation) (err error) {
	for _, id := range [...]string{c.Run, c.Thread, c.Trace, c.ToolCall} {
		err = cmp.Or(err, checkLabel("correlation", id))
	}
	return err
}

func checkSubjects(subjects []string) error {
	err := checkCount("subjects", len(subjects), screen.MaxListed)
	for _, subject := range subjects {
		err = cmp.Or(err, checkRequired("subjects", subject), checkLabel("subjects", subject))
	}
	return err
}

// refs are the keyed digests by which erasure and holds find an operation.
func (c *call) refs(source string, subjects ...string) []string {
	var refs []string
	if source != "" {
		refs = append(refs, c.Keys.Digest(c.caller.Scope, "source", source))
	}
	for _, subject := range subjects {
		refs = append(refs, c.Keys.Digest(c.caller.Scope, "subject", subject))
	}
	return refs
}

func (c *call) originRef(origin api.Origin) (string, error) {
	switch {
	case (origin.Source == "") == (origin.Subject == ""):
		return "", refuse(api.CodeInvalid, "give either source or subject")
	case origin.Source != "":
		return c.refs(origin.Source)[0], nil
	}
	return c.refs("", origin.Subject)[0], nil
}
