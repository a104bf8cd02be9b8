package inbox

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

//go:embed templates assets
var files embed.FS

// writeTimeout frees the page of a browser that has stopped reading.
const writeTimeout = time.Minute

// page is one template's data, and the frame around it.
type page struct {
	Template, Title string
	Data            any
	// Me is nil for someone who is not signed in.
	Me              *api.Description
	FormToken       string
	SeveralProjects bool
	// Mark is set on a page that keeps itself current. Source is its URL, if that may differ from the request's.
	Mark, Source string
	// Version is that of the action on the page.
	Version int
}

// templates are parsed at the first page, which a command that serves none never reaches.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text": userText, "code": code, "prose": prose, "editable": editable, "hasInvisible": hasInvisible,
		"standing": standing, "sentence": sentence, "spaced": spaced, "relative": relative, "join": strings.Join, "asset": assetURL,
		"queuePath": queuePath, "ledgerPath": ledgerPath,
		"outcome":   func(kind events.OutcomeKind) string { return outcomeLabels[kind].Text },
		"verdict":   func(answer events.Answer) string { return verdictLabels[answer].Text },
		"instant":   func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"initial":   func(name string) string { return name[:min(len(name), 1)] },
		"secondsTo": func(t time.Time) float64 { return time.Until(t).Seconds() },
	}).ParseFS(files, "templates/*.html"))
})

// render builds the whole page first, so that a fault never leaves part of an action above its buttons.
func (in *inbox) render(w http.ResponseWriter, status int, p page) {
	var out bytes.Buffer
	if err := templates().ExecuteTemplate(&out, p.Template, p); err != nil {
		in.Log.Error("cannot render a page", "template", p.Template, "error", err)
		http.Error(w, "The page could not be built.", http.StatusInternalServerError)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Every connection of a server supports it.
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = out.WriteTo(w) // The browser has gone.
}

func (in *inbox) tell(w http.ResponseWriter, status int, title, message string) {
	in.render(w, status, page{Template: "message", Title: title, Data: message})
}

var assetVersion = sync.OnceValue(func() string {
	var all []byte
	entries, _ := files.ReadDir("assets") // The files are embedded.
	for _, entry := range entries {
		data, _ := files.ReadFile("assets/" + entry.Name())
		all = append(all, data...)
	}
	return events.Sum(all).Hex()[:12]
})

func assetURL(name string) string { return "/assets/" + name + "?v=" + assetVersion() }

// serveAsset lets a file be cached only under its own version, since copies differ during an upgrade.
func serveAsset(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("v") == assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("file")) //nolint:gosec // An embedded folder has no way out.
}
