package inbox

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"countersign.example/countersign/internal/service"
	"countersign.example/countersign/policy"
)

const (
	callbackPath = "/signin/callback"
	flowCookie   = "countersign-signin"
	flowLife     = 15 * time.Minute
)

// flow is a sign-in under way. The browser holds it, so any copy of the service
// can finish it and someone who is not signed in causes no write.
type flow struct {
	State    string `json:"state"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	Next     string `json:"next"`
}

func (in *inbox) startSignIn(w http.ResponseWriter, r *http.Request) {
	client, err := in.OIDC.client(r.Context(), in.URL+callbackPath)
	if err != nil {
		in.signInFailed(w, err)
		return
	}
	f := flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: r.PostFormValue("next")}
	data, err := json.Marshal(f)
	if err != nil {
		in.signInFailed(w, err)
		return
	}
	in.setCookie(w, flowCookie, base64.RawURLEncoding.EncodeToString(data), flowLife)
	// A redirect would count as the form's action, which the content policy keeps to this origin.
	to := client.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier))
	w.Header().Set("Refresh", "0; url="+to)
	in.render(w, http.StatusOK, page{Template: "leave", Title: "Signing in", Data: to})
}

// relayCallback turns the provider's GET into a POST, which alone may open a session.
func (in *inbox) relayCallback(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("code") == "" {
		in.tell(w, http.StatusForbidden, "You are not signed in", "The identity provider did not let you in, or you canceled.")
		return
	}
	type callback struct{ Code, State string }
	in.render(w, http.StatusOK, page{Template: "callback", Title: "Signing in", Data: callback{query.Get("code"), query.Get("state")}})
}

func (in *inbox) finishSignIn(w http.ResponseWriter, r *http.Request) {
	var f flow
	data, err := base64.RawURLEncoding.DecodeString(in.cookie(r, flowCookie))
	if err != nil || json.Unmarshal(data, &f) != nil || f.State == "" || f.State != r.PostFormValue("state") {
		in.tell(w, http.StatusBadRequest, "You are not signed in", "This sign-in took too long, or began in another browser or tab. Start again.")
		return
	}
	in.setCookie(w, flowCookie, "", 0)
	who, err := in.OIDC.redeem(r.Context(), in.URL+callbackPath, r.PostFormValue("code"), f)
	if err != nil {
		in.signInFailed(w, err)
		return
	}
	next, err := in.admit(w, r, who, f.Next)
	switch {
	case next != "":
		redirect(w, r, next)
	case err != nil:
		in.signInFailed(w, err)
	default:
		in.Log.Info("sign-in refused: no role, or the principal is revoked or disabled", "groups_in_token", len(who.groups))
		in.tell(w, http.StatusForbidden, "You have no access", "Your account has no role here. Ask whoever runs Countersign to check your groups.")
	}
}

// admit updates the person's roles in every project, so that leaving a group counts everywhere at
// once. It returns where to go: nowhere unless a session was opened in the project that was asked for.
func (in *inbox) admit(w http.ResponseWriter, r *http.Request, who identity, asked string) (next string, failed error) {
	wanted, particular := projectPage(asked)
	grants := in.OIDC.Grants(who.groups)
	if i := slices.IndexFunc(grants, func(g Grant) bool { return particular && g.Scope == wanted }); i > 0 {
		grants[0], grants[i] = grants[i], grants[0]
	}
	opened := 0
	for _, grant := range grants {
		session, err := in.Service.SignIn(r.Context(), service.Arrival{
			Scope: grant.Scope, Issuer: in.OIDC.Issuer, Subject: who.subject, Enters: opened < maxProjects,
			Person: policy.Person{Label: who.label, Roles: grant.Roles, RolesFor: in.OIDC.RolesFor, Session: in.Session},
		})
		if err != nil {
			in.Log.Warn("cannot record a sign-in", "scope", grant.String(), "error", err)
			failed = err // One tenant's trouble does not lock people out of the others.
			continue
		}
		if session == "" {
			continue
		}
		opened++
		switch scope := in.enter(w, r, session).Scope; {
		case !particular:
			next = "/"
		case scope == wanted:
			next = asked
		}
	}
	return next, failed
}

func (in *inbox) signInFailed(w http.ResponseWriter, err error) {
	in.Log.Warn("sign-in failed", "error", err)
	in.tell(w, http.StatusBadGateway, "You are not signed in", "The sign-in could not be completed. Try again; the service's log has the cause.")
}
