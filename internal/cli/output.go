package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

func (g *Globals) printJSON(value any) error {
	data, err := json.Marshal(value, events.Verbatim)
	if err == nil {
		_, err = g.Out.Write(append(data, '\n'))
	}
	return err
}

// show prints a reply as JSON or as text. With no text form it is always JSON.
func show[Reply any](g *Globals, reply Reply, text func(io.Writer, Reply)) error {
	if g.JSON || text == nil {
		return g.printJSON(reply)
	}
	var out bytes.Buffer
	text(&out, reply)
	_, err := out.WriteTo(g.Out)
	return err
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = screen.Visible(line)
	}
	return strings.Join(lines, "\n")
}

// table aligns rows. Users' text cannot move the cursor or hide a character.
func table(w io.Writer, rows [][]string) {
	const padding = 2
	aligned := tabwriter.NewWriter(w, 0, 0, padding, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = screen.Visible(cell)
		}
		_, _ = io.WriteString(aligned, strings.Join(row, "\t")+"\n") // show reports a failed write.
	}
	_ = aligned.Flush()
}

func line(w io.Writer, format string, args ...any) {
	table(w, [][]string{{fmt.Sprintf(format, args...)}})
}

// fields prints the label and value pairs that have a value.
func fields(w io.Writer, pairs ...string) {
	var rows [][]string
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, []string{"  " + pairs[i], pairs[i+1]})
		}
	}
	table(w, rows)
}

func when(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func jsonText[T any](value T) string {
	data, _ := json.Marshal(value, events.Verbatim) // It was decoded from JSON.
	if string(data) == "{}" || string(data) == `{"outcome":""}` || string(data) == `{"answer":""}` {
		return ""
	}
	return string(data)
}

func printOperation(w io.Writer, op api.Operation) {
	line(w, "%s  %s  (version %d)", cmp.Or(op.ID, op.Handle), op.Status, op.Version)
	var votes []string
	for _, vote := range op.Votes {
		word := " rejected"
		if vote.Approves {
			word = " approved"
		}
		votes = append(votes, strings.TrimSuffix(vote.By+word+": "+vote.Reason, ": "))
	}
	expires := ""
	if op.Status.InReview() || op.Status == events.StatusApproved {
		expires = when(op.ExpiresAt)
	}
	fields(w, "kind", op.Kind, "summary", op.Summary, "action", string(op.Action), "edited by", op.EditedBy,
		"requester", op.Requester, "requester says", string(op.Presentation), "rule", op.Rule, "tier", op.Tier,
		"claimed by", op.Claimant, "votes", strings.Join(votes, "; "), "reason", op.Reason, "expires", expires,
		"effect ID", string(op.EffectID), "receipt", jsonText(op.Receipt), "verdict", jsonText(op.Verdict),
		"compensates", op.Compensates, "next", string(op.Next)+". "+op.Advice)
}

func printChanged(w io.Writer, c api.Changed) {
	if c.Changed {
		line(w, "Done.")
	} else {
		line(w, "Nothing to change.")
	}
}

func printRemoval(w io.Writer, r api.Removal) {
	line(w, "%s  %s", r.Handle, r.Status)
	fields(w, "held", fmt.Sprint(r.Held), "purged", fmt.Sprint(r.Purged), "retained until", when(r.RetainUntil))
}

func printItems(w io.Writer, items []api.Item) {
	var rows [][]string
	for _, item := range items {
		state := string(item.Status)
		if item.Error != nil {
			state = "refused: " + item.Error.Error()
		}
		rows = append(rows, []string{cmp.Or(item.ID, item.Handle), state})
	}
	table(w, rows)
}

func printBatch(w io.Writer, b api.Batch) {
	printItems(w, b.Items)
	line(w, "%d operations.", len(b.Items))
}

// refusedAmong fails a bulk command of which any part was refused.
func refusedAmong(items []api.Item) error {
	refused := 0
	for _, item := range items {
		if item.Error != nil {
			refused++
		}
	}
	if refused > 0 {
		return shown{fmt.Errorf("%d of %d were refused", refused, len(items))}
	}
	return nil
}
