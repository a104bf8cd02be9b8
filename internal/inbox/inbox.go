// Package inbox is the browser's face of the service: a queue, a page for each
// operation and the ledger, rendered on the server from the same verbs as any other face.
//
// No GET changes anything. Every POST must come from the inbox's own origin, and
// every act must carry its session's form token. A page never swaps the action
// under a reader, and a vote names the version that the page showed. Users' text
// is escaped, its invisible characters are shown, and none of it goes in a URL.
package inbox

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/service"
)

// Options are an inbox's parts. OIDC is nil where people sign in by link alone.
type Options struct {
	Service *service.Service
	// URL is the inbox's origin as browsers see it.
	URL string
	// Session is how long a sign-in lasts.
	Session time.Duration
	OIDC    *OIDC
	Log     *slog.Logger
}

type inbox struct{ Options }

// maxForm admits the largest request when each of its bytes is percent-encoded.
const maxForm = 4 * api.MaxRequest

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Handler serves the inbox at the root of its origin.
func Handler(o Options) (http.Handler, error) {
	in := &inbox{o}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", in.home)
	mux.HandleFunc("GET /assets/{file}", serveAsset)
	mux.HandleFunc("GET "+api.LinkPath+"{secret}", in.offerLink)
	mux.HandleFunc("POST "+api.LinkPath+"{secret}", in.spendLink)
	if o.OIDC != nil {
		mux.HandleFunc("POST /signin", in.startSignIn)
		mux.HandleFunc("GET "+callbackPath, in.relayCallback)
		mux.HandleFunc("POST "+callbackPath, in.finishSignIn)
	}
	mux.Handle("GET /queue/{tenant}/{project}", in.signedIn(showing((*visit).queue)))
	mux.Handle("GET /ledger/{tenant}/{project}", in.signedIn(showing((*visit).ledger)))
	mux.Handle("GET /r/{tenant}/{project}/{handle}", in.signedIn(showing((*visit).review)))
	mux.Handle("POST /r/{tenant}/{project}/{handle}", in.signedIn((*visit).act))
	mux.Handle("POST /find/{tenant}/{project}", in.signedIn((*visit).find))
	mux.Handle("POST /signout/{tenant}/{project}", in.signedIn((*visit).signOut))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		in.tell(w, http.StatusNotFound, "Page not found", "There is nothing at this address.")
	})

	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		in.tell(w, http.StatusForbidden, "Request refused", "The form was sent from another site. Nothing has changed.")
	}))
	return in.withHeaders(http.MaxBytesHandler(origins.Handler(mux), maxForm)), origins.AddTrustedOrigin(o.URL)
}

func (in *inbox) secure() bool { return strings.HasPrefix(in.URL, "https://") }

func (in *inbox) withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if in.secure() {
			h.Set("Strict-Transport-Security", "max-age=31536000")
		}
		next.ServeHTTP(w, r)
	})
}

func queuePath(scope events.Scope) string  { return "/queue/" + scope.String() }
func ledgerPath(scope events.Scope) string { return "/ledger/" + scope.String() }

func reviewPath(scope events.Scope, handle string) string {
	return "/r/" + scope.String() + "/" + handle
}
