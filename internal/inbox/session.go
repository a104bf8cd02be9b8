package inbox

import (
	"net/http"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/httpapi"
	"countersign.example/countersign/internal/service"
)

// maxProjects bounds the sessions, and so the cookies, that one sign-in opens and one request looks up.
const maxProjects = 20

const sessionPrefix = "countersign."

// sessionCookie differs by project, because a principal belongs to one.
func sessionCookie(scope events.Scope) string {
	return sessionPrefix + scope.Tenant + "." + scope.Project
}

// cookieName has, over HTTPS, the prefix that keeps other hosts of the domain from planting the cookie.
func (in *inbox) cookieName(name string) string {
	if in.secure() {
		return "__Host-" + name
	}
	return name
}

func (in *inbox) cookie(r *http.Request, name string) string {
	if c, err := r.Cookie(in.cookieName(name)); err == nil {
		return c.Value
	}
	return ""
}

// setCookie deletes a cookie whose value is empty. Lax lets a link in a notification open signed in.
func (in *inbox) setCookie(w http.ResponseWriter, name, value string, life time.Duration) {
	seconds := max(int(life.Seconds()), 1)
	if value == "" {
		seconds = -1
	}
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // A trial on loopback has no TLS.
		Name: in.cookieName(name), Value: value, Path: "/", MaxAge: seconds,
		HttpOnly: true, Secure: in.secure(), SameSite: http.SameSiteLaxMode,
	})
}

// sessions are the secrets of all the sessions that a browser presents, live or not.
func (in *inbox) sessions(r *http.Request) []string {
	var secrets []string
	for _, c := range r.Cookies() {
		if holder, ok := api.SecretHolder(c.Value); ok && c.Name == in.cookieName(sessionCookie(holder.Scope)) {
			secrets = append(secrets, c.Value)
		}
	}
	return secrets[:min(len(secrets), 2*maxProjects)]
}

// enter gives a browser a session, and ends the one that this replaces.
func (in *inbox) enter(w http.ResponseWriter, r *http.Request, session string) api.Caller {
	holder, _ := api.SecretHolder(session)
	name := sessionCookie(holder.Scope)
	if old := in.cookie(r, name); old != "" {
		_ = in.Service.SignOut(r.Context(), old) // The browser forgets it anyway, and it expires.
	}
	in.setCookie(w, name, session, in.Session)
	return holder
}

type seat struct {
	api.Description
	Path string
}

// home leads to the one project that a browser is signed in to, or lists them.
func (in *inbox) home(w http.ResponseWriter, r *http.Request) {
	var seats []seat
	for _, session := range in.sessions(r) {
		caller, refusal := in.Service.Authenticate(r.Context(), events.PassSession, session)
		if refusal != nil {
			continue
		}
		if me, err := service.Invoke(r.Context(), in.Service, caller, api.Describe, struct{}{}); err == nil {
			seats = append(seats, seat{me, landing(me)})
		}
	}
	switch len(seats) {
	case 0:
		in.offerSignIn(w, http.StatusOK, "/", false)
	case 1:
		redirect(w, r, seats[0].Path)
	default:
		in.render(w, http.StatusOK, page{Template: "projects", Title: "Your projects", Data: seats})
	}
}

func (in *inbox) offerSignIn(w http.ResponseWriter, status int, next string, lostForm bool) {
	type offer struct {
		OIDC, LostForm bool
		Next           string
	}
	in.render(w, status, page{Template: "signin", Title: "Sign in", Data: offer{in.OIDC != nil, lostForm, next}})
}

// offerLink only asks, because mail scanners and chat previews follow links.
func (in *inbox) offerLink(w http.ResponseWriter, r *http.Request) {
	caller, refusal := in.Service.Authenticate(r.Context(), events.PassLink, r.PathValue("secret"))
	if refusal != nil {
		in.refuseLink(w, refusal)
		return
	}
	in.render(w, http.StatusOK, page{Template: "link", Title: "Sign in", Data: caller})
}

func (in *inbox) spendLink(w http.ResponseWriter, r *http.Request) {
	session, refusal := in.Service.SpendLink(r.Context(), r.PathValue("secret"), in.Session)
	if refusal != nil {
		in.refuseLink(w, refusal)
		return
	}
	me, err := service.Invoke(r.Context(), in.Service, in.enter(w, r, session), api.Describe, struct{}{})
	if err != nil {
		in.refuseLink(w, refusalOf(err))
		return
	}
	redirect(w, r, landing(me))
}

func (in *inbox) refuseLink(w http.ResponseWriter, refusal *api.Error) {
	message := sentence(refusal.Message)
	if refusal.Code == api.CodeUnauthenticated {
		message = "It has been used, or it has expired. The command “countersign link” prints a new one."
	}
	in.tell(w, httpapi.Status(refusal), "This link does not work", message)
}

// signOut ends the browser's sessions in every project, since one sign-in opened them all.
func (v *visit) signOut() error {
	for _, session := range v.sessions(v.r) {
		if refusal := v.Service.SignOut(v.context(), session); refusal != nil && refusal.Code != api.CodeUnauthenticated {
			return refusal
		}
		holder, _ := api.SecretHolder(session)
		v.setCookie(v.w, sessionCookie(holder.Scope), "", 0)
	}
	redirect(v.w, v.r, "/")
	return nil
}

// projectPage reports whether a path is one of the inbox's own pages, and of which project.
func projectPage(path string) (events.Scope, bool) {
	path, _, _ = strings.Cut(path, "?")
	t := strings.Split(path, "/")
	if len(t) < 4 || t[0] != "" {
		return events.Scope{}, false
	}
	for _, name := range t[1:] {
		if events.CheckName(name) != nil {
			return events.Scope{}, false
		}
	}
	return events.Scope{Tenant: t[2], Project: t[3]}, t[1] == "r" || t[1] == "queue" || t[1] == "ledger"
}
