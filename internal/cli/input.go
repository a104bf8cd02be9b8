package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

// open reads a text file as people save it, or standard input for "-".
func (g *Globals) open(name string, read func(io.Reader) error) error {
	source := g.In
	if name != "-" {
		file, err := os.Open(name) //nolint:gosec // The user names their own file.
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // It is only read.
		source = file
	}
	return read(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
}

// readJSON takes a flag's value: JSON itself, @FILE, or - for standard input.
func (g *Globals) readJSON(flag, value string) (jsontext.Value, error) {
	if value == "" {
		return nil, nil
	}
	data, place := jsontext.Value(value), flag
	if name, isFile := strings.CutPrefix(value, "@"); isFile || value == "-" {
		const roomForIndentation = 8
		err := g.open(name, func(r io.Reader) (err error) {
			data, err = io.ReadAll(io.LimitReader(r, roomForIndentation*api.MaxRequest))
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		if len(data) == roomForIndentation*api.MaxRequest {
			return nil, &api.Error{Code: api.CodeTooLarge, Message: fmt.Sprintf("%s: %s is over the limit of %d bytes", flag, name, screen.MaxAction)}
		}
		place = name
	}
	if compact := data.Clone(); compact.Format(events.Verbatim) == nil {
		return compact, nil
	}
	err := data.Format(events.Verbatim)
	return nil, &api.Error{Code: api.CodeInvalid, Message: fmt.Sprintf("%s:%d: %v", place, screen.Line(data, err), screen.Malformed(err))}
}

// target is the argument that names an operation.
type target struct {
	ID     string `arg:"" help:"The operation's id."`
	Handle bool   `help:"The argument is a handle, as in a notice, and not an id."`
}

func (t target) ref() api.Ref {
	if t.Handle {
		return api.Ref{Handle: t.ID}
	}
	return api.Ref{ID: t.ID}
}

// reasoned names an operation and says why.
type reasoned struct {
	target
	Reason string `help:"Why, for the record."`
}

func (r reasoned) request() api.ReasonRequest {
	return api.ReasonRequest{Ref: r.ref(), Reason: r.Reason}
}

func (r reasoned) act(version int) api.ActRequest {
	return api.ActRequest{Ref: r.ref(), Version: version, Reason: r.Reason}
}
