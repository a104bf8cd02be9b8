package inbox

import (
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
)

const (
	// liveRest is the least time between two readings for one open page, however busy the project.
	liveRest = 500 * time.Millisecond
	// liveBeat catches what only the clock changes, notices an ended session, and keeps proxies from hanging up.
	liveBeat = 15 * time.Second
)

// markOf is a fingerprint of the replies that a page is built from.
func markOf(replies ...any) string {
	data, _ := json.Marshal(replies, events.Verbatim) // They are wire types.
	return events.Sum(data).Hex()[:16]
}

// showing serves a page or, to a browser that asks for events, its mark whenever that changes.
func showing(load func(*visit) (page, error)) func(*visit) error {
	return func(v *visit) error {
		if v.r.Header.Get("Accept") == "text/event-stream" {
			v.stream(load)
			return nil
		}
		p, err := load(v)
		if err == nil {
			v.render(v.w, http.StatusOK, p)
		}
		return err
	}
}

// stream reads the page as its viewer each time, so nobody learns of a change to what they cannot read.
func (v *visit) stream(load func(*visit) (page, error)) {
	changed, stop := v.Service.Changes(v.caller.Scope, v.r.PathValue("handle"))
	defer stop()
	beat := time.NewTicker(liveBeat)
	defer beat.Stop()
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")

	for sent, beating := "", true; ; {
		p, err := load(v)
		if err != nil {
			v.send("lost") // The browser asks for the page, and is told why.
			return
		}
		if (beating || p.Mark != sent) && !v.send(p.Mark) {
			return
		}
		sent = p.Mark
		rested := time.After(liveRest)
		select {
		case <-changed:
			beating = false
			<-rested
		case <-beat.C:
			beating = true
		case <-v.Service.Stopping():
			return
		case <-v.r.Context().Done():
			return
		}
		if v.identify() != nil {
			v.send("lost")
			return
		}
	}
}

func (v *visit) send(mark string) bool {
	control := http.NewResponseController(v.w)
	_ = control.SetWriteDeadline(time.Now().Add(2 * liveBeat))    // Every connection of a server supports it.
	_, err := fmt.Fprintf(v.w, "retry: 2000\ndata: %s\n\n", mark) //nolint:gosec // A mark is hex digits.
	return err == nil && control.Flush() == nil
}
