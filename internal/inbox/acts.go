package inbox

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/httpapi"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/review"
)

// form is what any form of an operation's page sends.
type form struct {
	Verb string
	api.ActRequest
	Action, Evidence, Happened, ResumeToken string
}

// act is a verb that a form can name, the event that it stores, and what the page says afterwards.
type act struct {
	run   func(*visit, form) (api.Operation, error)
	event events.Type
	done  string
}

var acts = map[string]act{
	api.Approve.Name:    {plainly(api.Approve), "approved", "Your approval is recorded."},
	api.Reject.Name:     {plainly(api.Reject), "rejected", "Your rejection is recorded."},
	api.Claim.Name:      {plainly(api.Claim), "claimed", "Others can now see that you are on this."},
	api.Escalate.Name:   {plainly(api.Escalate), "escalated", "The review is escalated."},
	api.Cancel.Name:     {plainly(api.Cancel), "canceled", "The operation is canceled."},
	api.Edit.Name:       {(*visit).edit, "edited", "Your edit is saved. Earlier votes no longer count."},
	api.Resolve.Name:    {(*visit).resolve, "resolved", "Your finding is recorded."},
	api.Verify.Name:     {(*visit).verify, "", "This page shows the target's latest answer, and updates when that changes."},
	api.Compensate.Name: {(*visit).compensate, "proposed", "This operation undoes the one that you chose."},
}

func plainly(verb api.Verb[api.ActRequest, api.Operation]) func(*visit, form) (api.Operation, error) {
	return func(v *visit, f form) (api.Operation, error) { return invoke(v, verb, f.ActRequest) }
}

func (v *visit) edit(f form) (api.Operation, error) {
	var action jsontext.Value
	if text := []byte(f.Action); strings.TrimSpace(f.Action) != "" {
		// The limit on size is for the action, not for the indentation that the page gave it.
		action = jsontext.Value(f.Action)
		if err := action.Compact(); err != nil {
			message := fmt.Sprintf("line %d of the action: %v", screen.Line(text, err), screen.Malformed(err))
			return api.Operation{}, &api.Error{Code: api.CodeInvalid, Message: message}
		}
	}
	return invoke(v, api.Edit, api.EditRequest{ActRequest: f.ActRequest, Action: action, ResumeToken: f.ResumeToken})
}

func (v *visit) resolve(f form) (api.Operation, error) {
	r := api.ResolveRequest{ActRequest: f.ActRequest, Evidence: f.Evidence}
	if happened, err := strconv.ParseBool(f.Happened); err == nil {
		r.Happened = &happened
	}
	return invoke(v, api.Resolve, r)
}

func (v *visit) verify(f form) (api.Operation, error) { return invoke(v, api.Verify, f.Ref) }

func (v *visit) compensate(f form) (api.Operation, error) {
	return invoke(v, api.Compensate, api.CompensateRequest{Ref: f.Ref, Reason: f.Reason})
}

func (v *visit) readForm() form {
	// Browsers send a text area's line breaks as CRLF.
	field := func(name string) string { return strings.ReplaceAll(v.r.PostForm.Get(name), "\r\n", "\n") }
	version, _ := strconv.Atoi(field("version")) // The verbs that need one refuse zero.
	return form{
		Verb:       field("verb"),
		ActRequest: api.ActRequest{Ref: api.Ref{Handle: v.r.PathValue("handle")}, Version: version, Reason: strings.TrimSpace(field("reason"))},
		Action:     field("action"), Evidence: field("evidence"), Happened: field("happened"), ResumeToken: field("resume_token"),
	}
}

// act runs a form's verb. Success redirects, so that a reload sends nothing; a refusal shows the page as it is now.
func (v *visit) act() error {
	f := v.readForm()
	if f.Verb == api.View.Name {
		return v.view(f)
	}
	a, known := acts[f.Verb]
	if !known {
		return &api.Error{Code: api.CodeUnknownVerb, Message: "the inbox has no such action"}
	}
	op, err := a.run(v, f)
	if err != nil {
		return v.refuse(f, refusalOf(err))
	}
	redirect(v.w, v.r, reviewPath(v.caller.Scope, op.Handle)+"?done="+f.Verb)
	return nil
}

func (v *visit) refuse(f form, refusal *api.Error) error {
	view, err := v.loadReview(f.Version)
	if err != nil {
		return err
	}
	view.Refusal, view.Sent = sentence(refusal.Message), f
	switch refusal.Code {
	case api.CodeRestricted:
		view.Sent = form{Verb: f.Verb} // What looks like a secret is never echoed.
	case review.ErrStaleVersion.Code:
		view.Refusal = fmt.Sprintf("Nothing was recorded: you saw version %d, and %s has since made version %d. Read what changed, then decide again.",
			f.Version, cmp.Or(view.latestAuthor(), "someone"), view.Version)
	}
	if f.Version != view.Version {
		view.Sent.Action = "" // To offer the old text again would silently undo the other edit.
	}
	v.render(v.w, httpapi.Status(refusal), v.reviewPage(view))
	return nil
}

func (r *reviewView) latestAuthor() (name string) {
	for _, m := range r.Timeline {
		if m.Type == "edited" || m.Type == "reopened" {
			name = m.By
		}
	}
	return name
}

// view answers with the content itself, because it is stored nowhere that a redirect could fetch it from.
func (v *visit) view(f form) error {
	content, err := invoke(v, api.View, api.ViewRequest{Ref: f.Ref, Purpose: f.Reason})
	if err != nil {
		return v.refuse(f, refusalOf(err))
	}
	view, err := v.loadReview(f.Version)
	if err != nil {
		return err
	}
	view.Sensitive = &content
	v.render(v.w, http.StatusOK, v.reviewPage(view))
	return nil
}
