package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"countersign.example/countersign/internal/audit"
	"countersign.example/countersign/internal/journal"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/private"
	"countersign.example/countersign/internal/upkeep"
)

type auditCmd struct {
	Export  auditExportCmd  `cmd:"" help:"Write a tenant's log to a file that anyone can verify."`
	Verify  auditVerifyCmd  `cmd:"" help:"Check an export offline, with public keys and checkpoints."`
	CSV     auditCSVCmd     `cmd:"" name:"csv" help:"Print who decided what, and who held which role, as CSV."`
	Journal auditJournalCmd `cmd:"" help:"Check the journal of decisions against the log, and fill in what it lacks."`
}

func (d deployment) source(ctx context.Context, g *Globals, run func(*upkeep.Session, audit.Source) error) error {
	return d.session(g, func(s *upkeep.Session) error {
		source, err := s.Audit(ctx, g.Tenant)
		if err != nil {
			return err
		}
		return run(s, source)
	})
}

type auditExportCmd struct {
	deployment
	File string `arg:"" help:"A new file to write, or - for standard output."`
}

func (c *auditExportCmd) Run(ctx context.Context, g *Globals) error {
	if _, err := os.Lstat(c.File); err == nil {
		return fmt.Errorf("%s exists, and is not overwritten; name a new file", c.File)
	}
	return c.source(ctx, g, func(s *upkeep.Session, source audit.Source) error {
		var counts audit.Counts
		export := func(w io.Writer) (err error) {
			counts, err = source.Export(ctx, w)
			return err
		}
		if c.File == "-" {
			return export(g.Out)
		}
		if err := private.Stream(c.File, export); err != nil {
			return err
		}
		return show(g, counts, func(w io.Writer, counts audit.Counts) {
			line(w, "Exported tenant %s to %s.", counts.Tenant, c.File)
			printCounts(w, counts)
			line(w, "To check it: countersign audit verify %s --keys %s", c.File, keys.PublicFile(keys.Folder(s.Dir)))
		})
	})
}

func printCounts(w io.Writer, c audit.Counts) {
	count := func(n uint64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatUint(n, 10)
	}
	fields(w, "events", count(c.Events), "purged", count(c.Purged), "withheld", count(c.Withheld), "lost", count(c.Lost))
}

type auditVerifyCmd struct {
	File       string   `arg:"" help:"The export, or - for standard input."`
	Keys       string   `help:"A copy of the deployment's keys/public.json. The default is the one in --dir." placeholder:"FILE"`
	Checkpoint []string `sep:"none" help:"A checkpoint that you took before the export. Can be repeated." placeholder:"FILE"`
}

func (c *auditVerifyCmd) Run(ctx context.Context, g *Globals) error {
	roots, err := keys.ReadRoots(cmp.Or(c.Keys, keys.PublicFile(keys.Folder(g.Dir))))
	if errors.Is(err, keys.ErrNoKeys) {
		return errors.New("the public keys are missing; name a copy of the deployment's keys/public.json with --keys")
	}
	if err != nil {
		return err
	}
	var notes []audit.Note
	for _, name := range c.Checkpoint {
		err := g.open(name, func(r io.Reader) error {
			const longestNote = 64 << 10
			signed, err := io.ReadAll(io.LimitReader(r, longestNote))
			notes = append(notes, audit.Note{Name: name, Signed: bytes.ReplaceAll(signed, []byte("\r\n"), []byte("\n"))})
			return err
		})
		if err != nil {
			return err
		}
	}
	var report audit.Report
	err = g.open(c.File, func(r io.Reader) (err error) {
		report, err = audit.Verify(ctx, r, roots, notes, g.progress())
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if err := show(g, report, c.print); err != nil || len(report.Findings) == 0 {
		return err
	}
	return shown{fmt.Errorf("%s does not verify", c.File)}
}

func (c *auditVerifyCmd) print(w io.Writer, r audit.Report) {
	for _, finding := range r.Findings {
		line(w, "%s", finding)
	}
	if r.MoreFindings > 0 {
		line(w, "and %d more", r.MoreFindings)
	}
	if len(r.Findings) > 0 {
		return
	}
	line(w, "The log of tenant %s verifies.", r.Tenant)
	printCounts(w, r.Counts)
	if len(r.Checkpoints) > 0 {
		line(w, "Checkpoints cover it up to event %d.", slices.Max(r.Checkpoints))
	}
	if r.Recoveries > 0 {
		line(w, "Recoveries from lost events: %d. Look for recovery-started in the export.", r.Recoveries)
	}
	if len(c.Checkpoint) == 0 {
		line(w, "Only a checkpoint that you kept yourself (--checkpoint) rules out a rewrite by whoever holds the keys.")
	}
}

type auditCSVCmd struct {
	deployment
	From string `help:"The first day, such as 2027-01-31 (UTC), or an RFC 3339 time." placeholder:"DATE"`
	To   string `help:"The last day, which is included, or an RFC 3339 time, which is not." placeholder:"DATE"`
}

func readDate(flag, text string, days int) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day.AddDate(0, 0, days), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		return at, fmt.Errorf("%s: %q is not a date; write one like 2027-01-31 or 2027-01-31T09:00:00+01:00", flag, text)
	}
	return at, nil
}

func (c *auditCSVCmd) Run(ctx context.Context, g *Globals) error {
	from, fromErr := readDate("--from", c.From, 0)
	to, toErr := readDate("--to", c.To, 1)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	if c.To != "" && !to.After(from) {
		return errors.New("--to is before --from")
	}
	return c.source(ctx, g, func(_ *upkeep.Session, source audit.Source) error {
		return source.WriteCSV(ctx, g.Out, audit.Period{From: from, To: to})
	})
}

type auditJournalCmd struct{ deployment }

func (c *auditJournalCmd) Run(ctx context.Context, g *Globals) error {
	return c.source(ctx, g, func(s *upkeep.Session, source audit.Source) error {
		folder := s.Config.Folders(s.Dir).Journal
		report, err := source.SyncJournal(ctx, journal.Folder(folder))
		if err != nil {
			return err
		}
		err = show(g, report, func(w io.Writer, r audit.JournalReport) {
			for _, conflict := range r.Conflicts {
				line(w, "%s", conflict)
			}
			line(w, "%s: %d records were in place, and %d were added.", folder, r.Reused, r.Added)
		})
		if err == nil && len(report.Conflicts) > 0 {
			err = shown{fmt.Errorf("%d files conflict with the log", len(report.Conflicts))}
		}
		return err
	})
}

type doctorCmd struct{ deployment }

func (c *doctorCmd) Run(ctx context.Context, g *Globals) error {
	o, err := c.options(g)
	if err != nil {
		return err
	}
	findings := upkeep.Diagnose(ctx, o)
	err = show(g, findings, func(w io.Writer, findings []upkeep.Finding) {
		var rows [][]string
		for _, f := range findings {
			rows = append(rows, []string{string(f.Level), f.Check, f.Detail})
		}
		table(w, rows)
	})
	if err == nil && slices.ContainsFunc(findings, func(f upkeep.Finding) bool { return f.Level == upkeep.Failed }) {
		err = shown{errors.New("a check failed")}
	}
	return err
}
