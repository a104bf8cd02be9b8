package inbox

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/httpapi"
	"countersign.example/countersign/internal/service"
	"countersign.example/countersign/policy"
)

// visit is one request by someone who is signed in to the project in its path.
type visit struct {
	*inbox
	w       http.ResponseWriter
	r       *http.Request
	session string
	caller  api.Caller
	me      api.Description
}

var errSignedOut = &api.Error{Code: api.CodeUnauthenticated, Message: "you are not signed in"}

// context outlives the request, so that a reader who moves on neither cuts an act short nor shows as a fault.
func (v *visit) context() context.Context { return context.WithoutCancel(v.r.Context()) }

func invoke[Request, Reply any](v *visit, verb api.Verb[Request, Reply], request Request) (Reply, error) {
	return service.Invoke(v.context(), v.Service, v.caller, verb, request)
}

// signedIn serves only those with a live session, and of their POSTs only those with its form token.
func (in *inbox) signedIn(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{inbox: in, w: w, r: r, session: in.cookie(r, sessionCookie(scopeOf(r)))}
		err := v.identify()
		if err == nil && r.Method == http.MethodPost {
			err = v.checkForm()
		}
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

func scopeOf(r *http.Request) events.Scope {
	return events.Scope{Tenant: r.PathValue("tenant"), Project: r.PathValue("project")}
}

// identify looks up the session and the roles as they are now.
func (v *visit) identify() (err error) {
	caller, refusal := v.Service.Authenticate(v.context(), events.PassSession, v.session)
	switch {
	case refusal != nil:
		return refusal
	case caller.Scope != scopeOf(v.r):
		return errSignedOut
	}
	v.caller = caller
	if v.me, err = invoke(v, api.Describe, struct{}{}); api.CodeOf(err) == api.CodeForbidden {
		return errSignedOut
	}
	return err
}

// formToken can be made only from the session's secret, and does not reveal it or its stored digest.
func (v *visit) formToken() string { return events.Sum([]byte("form\x00" + v.session)).Hex() }

func (v *visit) checkForm() error {
	if err := v.r.ParseForm(); err != nil {
		return &api.Error{Code: api.CodeInvalid, Message: "the form is too large or malformed; nothing has changed"}
	}
	if subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get("form")), []byte(v.formToken())) != 1 {
		return &api.Error{
			Code:    api.CodeForbidden,
			Message: "that page is from another sign-in, so nothing has changed; you are now " + v.caller.Name + ", so open the page again",
		}
	}
	return nil
}

func refusalOf(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	return &api.Error{Code: api.CodeUnavailable, Message: "the page could not be built; try again"}
}

func (v *visit) fail(err error) {
	refusal := refusalOf(err)
	status := httpapi.Status(refusal)
	switch refusal.Code {
	case api.CodeUnauthenticated:
		next := v.r.URL.RequestURI()
		if v.r.Method == http.MethodPost && v.r.PathValue("handle") == "" {
			next = "/"
		}
		v.offerSignIn(v.w, status, next, v.r.Method == http.MethodPost)
	case api.CodeNotFound:
		v.render(v.w, status, v.page("message", "Review not found", "It does not exist, or you may not read it."))
	default:
		v.render(v.w, status, v.page("message", "That did not work", sentence(refusal.Message)))
	}
}

// page puts a template's data in the frame of someone who is signed in.
func (v *visit) page(name, title string, data any) page {
	p := page{Template: name, Title: title, Data: data, FormToken: v.formToken()}
	if v.me.Principal != "" {
		p.Me, p.SeveralProjects = &v.me, len(v.sessions(v.r)) > 1
	}
	return p
}

// landing is where someone with these roles has work.
func landing(me api.Description) string {
	if !slices.ContainsFunc(me.Roles, func(role string) bool {
		return !slices.Contains([]string{policy.RoleOperator, policy.RoleAuditor, policy.RoleAdmin, policy.RoleRequester, policy.RoleExecutor}, role)
	}) {
		return ledgerPath(me.Scope)
	}
	return queuePath(me.Scope)
}

// find is a POST so that the id stays out of URLs, and so out of proxies' logs.
func (v *visit) find() error {
	op, err := invoke(v, api.Get, api.Ref{ID: cmp.Or(v.r.PostForm.Get("id"), " ")})
	if err == nil {
		redirect(v.w, v.r, reviewPath(v.caller.Scope, op.Handle))
	}
	return err
}

func redirect(w http.ResponseWriter, r *http.Request, path string) {
	http.Redirect(w, r, path, http.StatusSeeOther) //nolint:gosec // Callers build the path, or check it with projectPage.
}
