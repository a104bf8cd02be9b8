package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

type ledgerCmd struct {
	Lookup lookupCmd `cmd:"" help:"Say whether an effect is present, absent or unknown."`
	Import importCmd `cmd:"" help:"Record receipts from an earlier system's journal."`
}

type lookupCmd struct {
	ID       string        `arg:"" optional:"" help:"The operation's id."`
	EffectID events.Digest `help:"An effect ID, instead of the id."`
}

func (c *lookupCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Lookup, api.LookupRequest{ID: c.ID, EffectID: c.EffectID}, func(w io.Writer, p api.Presence) {
		line(w, "%s", p.Answer)
		fields(w, "verified", fmt.Sprint(p.Verified), "handle", p.Handle, "receipt", jsonText(p.Receipt))
	})
}

type importCmd struct {
	File    string `arg:"" help:"The journal, in JSON Lines, or - for standard input."`
	KeyFile string `required:"" help:"A file with the key of the journal's HMACs, as one line of text." placeholder:"FILE"`
}

// importBytes leaves room in a request for one line of the largest size.
const importBytes = api.MaxRequest / 3

// importer sends a journal in parts, so its memory does not grow with the file.
type importer struct {
	session
	request api.ImportRequest
	numbers []int
	size    int
	total   api.ImportReport
}

func (c *importCmd) Run(ctx context.Context, g *Globals) error {
	var key []byte
	err := g.open(c.KeyFile, func(r io.Reader) (err error) {
		key, err = io.ReadAll(io.LimitReader(r, screen.MaxReason))
		return err
	})
	if err != nil {
		return err
	}
	return g.session(func(s session) error {
		i := importer{session: s, request: api.ImportRequest{Key: bytes.TrimRight(key, "\r\n")}}
		if err := g.open(c.File, func(r io.Reader) error { return i.read(ctx, r) }); err != nil {
			return fmt.Errorf("%s: %w; %d lines were imported, and it is safe to run again", c.File, err, i.total.Imported)
		}
		slices.SortFunc(i.total.Refused, func(a, b api.RefusedLine) int { return cmp.Compare(a.Line, b.Line) })
		err := show(g, i.total, func(w io.Writer, r api.ImportReport) {
			for _, refused := range r.Refused {
				line(w, "%s:%d: %s", c.File, refused.Line, refused.Error.Message)
			}
			line(w, "Imported %d. Skipped %d of other scopes and %d already finished.", r.Imported, r.Foreign, r.Finished)
		})
		if err == nil && len(i.total.Refused) > 0 {
			return shown{fmt.Errorf("%d lines were refused", len(i.total.Refused))}
		}
		return err
	})
}

func (i *importer) read(ctx context.Context, r io.Reader) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, importBytes)
	number := 1
	for ; lines.Scan(); number++ {
		value := jsontext.Value(bytes.TrimSpace(lines.Bytes())).Clone()
		if len(value) == 0 {
			continue
		}
		if err := value.Format(events.Verbatim); err != nil {
			refusal := &api.Error{Code: api.CodeInvalid, Message: screen.Malformed(err).Error()}
			i.total.Refused = append(i.total.Refused, api.RefusedLine{Line: number, Error: refusal})
			continue
		}
		i.request.Lines, i.numbers, i.size = append(i.request.Lines, value), append(i.numbers, number), i.size+len(value)
		if len(i.numbers) == api.MaxLimit || i.size > importBytes {
			if err := i.flush(ctx); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d bytes", number, importBytes)
	}
	return cmp.Or(lines.Err(), i.flush(ctx))
}

func (i *importer) flush(ctx context.Context) error {
	part, err := call(ctx, i.session, api.Import, i.request)
	i.total.Imported += part.Imported
	i.total.Foreign += part.Foreign
	i.total.Finished += part.Finished
	for _, refused := range part.Refused {
		i.total.Refused = append(i.total.Refused, api.RefusedLine{Line: i.numbers[refused.Line-1], Error: refused.Error})
	}
	i.request.Lines, i.numbers, i.size = nil, nil, 0
	return err
}
