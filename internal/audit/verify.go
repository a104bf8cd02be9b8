package audit

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"hash/maphash"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/policy"
)

// Bounds on what is in memory at once.
const (
	batchLines  = 2048
	batchBytes  = 8 << 20
	maxLine     = 96 << 20
	maxFindings = 20
)

// Note is a checkpoint that the auditor holds, and its name in findings.
type Note struct {
	Name   string
	Signed []byte
}

// Report is the result of a verification. The export is good only if it has no findings.
type Report struct {
	Counts
	// Checkpoints are the sizes of those that the export bears out.
	Checkpoints []uint64 `json:"checkpoints"`
	// Recoveries are the times that the log itself admits to having lost events.
	Recoveries int      `json:"recoveries"`
	Findings   []string `json:"findings"`
	// MoreFindings counts those that are not listed.
	MoreFindings int `json:"more_findings,omitzero"`
}

func (r *Report) find(format string, args ...any) {
	if len(r.Findings) == maxFindings {
		r.MoreFindings++
		return
	}
	r.Findings = append(r.Findings, fmt.Sprintf(format, args...))
}

// claim is a checkpoint that waits for the tree to reach its size.
type claim struct {
	Note
	checkpoint.Checkpoint
}

type verifier struct {
	Report
	roots   []string
	header  header
	claims  []claim
	tree    checkpoint.Tree
	control *policy.Control
	sum     hash.Hash
	// unaccounted is zero if the purged lines are exactly those that the markers list. It is
	// a sum of hashes under a key that nobody knows beforehand, and so needs no memory for them.
	unaccounted uint64
	key         maphash.Seed
}

// line is one line of a batch, and what the parallel steps found in it.
type line struct {
	text []byte
	entry
	hash   events.Digest
	erased []events.Link
	err    error
}

func (l *line) stored() events.Stored {
	return events.Stored{Subject: l.Subject, Seq: l.Seq, Data: l.Data, Signature: l.Signature, After: l.After}
}

// errStop ends a verification whose later lines would only repeat its last finding.
var errStop = errors.New("stop")

// Verify checks an export against the pinned root keys and any checkpoints. It needs no
// server and no secret. An error means that the check could not be made.
func Verify(ctx context.Context, export io.Reader, roots []string, notes []Note, progress Progress) (Report, error) {
	v := &verifier{roots: roots, control: &policy.Control{}, sum: sha256.New(), key: maphash.MakeSeed()}
	lines := bufio.NewScanner(export)
	lines.Buffer(make([]byte, 1<<20), maxLine)
	err := v.start(lines, notes)
	for err == nil && v.tree.Size < v.header.Size {
		if err = ctx.Err(); err == nil {
			err = v.batch(lines)
		}
		progress("events verified", v.tree.Size, v.header.Size)
	}
	if err == nil {
		v.finish(lines)
	}
	if errors.Is(err, errStop) {
		err = nil
	}
	return v.Report, errors.Join(lines.Err(), err)
}

// next returns the next line, which the closing note covers.
func (v *verifier) next(lines *bufio.Scanner) ([]byte, bool) {
	if !lines.Scan() {
		return nil, false
	}
	text := append(slices.Clone(lines.Bytes()), '\n')
	v.sum.Write(text)
	return text, true
}

func (v *verifier) start(lines *bufio.Scanner, notes []Note) error {
	text, _ := v.next(lines)
	switch {
	case json.Unmarshal(text, &v.header) != nil || v.header.Format == 0 || events.CheckName(v.header.Tenant) != nil:
		return errors.New("line 1: this is not a file that `countersign audit export` wrote, or it has been edited")
	case v.header.Format > events.Format:
		return events.ErrNewerFormat
	}
	v.Tenant = v.header.Tenant
	if v.header.Checkpoint != "" {
		notes = append(slices.Clip(notes), Note{"the checkpoint in line 1", []byte(v.header.Checkpoint)})
	}
	for _, note := range notes {
		switch c, err := checkpoint.Peek(note.Signed); {
		case err != nil:
			v.find("%s: %v", note.Name, err)
		case c.Tenant != v.Tenant:
			v.find("%s is of tenant %s, and the export of tenant %s", note.Name, c.Tenant, v.Tenant)
		default:
			v.claims = append(v.claims, claim{note, c})
		}
	}
	return nil
}

func (v *verifier) batch(lines *bufio.Scanner) error {
	var batch []line
	for size := 0; len(batch) < batchLines && size < batchBytes && v.tree.Size+uint64(len(batch)) < v.header.Size; {
		text, ok := v.next(lines)
		if !ok {
			break
		}
		batch, size = append(batch, line{text: text}), size+len(text)
	}
	if len(batch) == 0 {
		v.find("the export is cut short: it ends at event %d of %d", v.tree.Size, v.header.Size)
		return errStop
	}
	inParallel(batch, (*line).parse)
	for i := range batch {
		if err := v.place(&batch[i]); err != nil {
			return err
		}
	}
	// A keyring knows from when and until when each key is valid, so the batch's last serves for all of it.
	inParallel(batch, func(l *line) { v.open(l) })
	for _, l := range batch {
		if errors.Is(l.err, events.ErrNewerFormat) {
			return l.err
		}
		if l.err != nil {
			v.find("event %d: %v", l.Seq, l.err)
		}
		for _, link := range l.erased {
			v.unaccounted -= maphash.Comparable(v.key, link)
		}
	}
	return nil
}

func inParallel(batch []line, do func(*line)) {
	var group sync.WaitGroup
	for part := range slices.Chunk(batch, len(batch)/(8*runtime.GOMAXPROCS(0))+1) {
		group.Go(func() {
			for i := range part {
				do(&part[i])
			}
		})
	}
	group.Wait()
}

func (l *line) parse() {
	l.err = json.Unmarshal(l.text, &l.entry)
	if l.Event != nil {
		l.Data = l.Event
	}
	switch {
	case l.Subject != "":
		l.hash, l.Purged = events.Sum(l.Data), ""
	case l.Purged != "":
		l.hash = l.Purged
	default:
		l.hash = l.Withheld
	}
}

// place does what depends on order: the tree, the checkpoints and the control chain.
func (v *verifier) place(l *line) error {
	switch want := v.tree.Size + 1; {
	case l.err != nil:
		v.find("line %d, the place of event %d, is damaged", want+1, want)
		return errStop
	case l.Seq != want:
		v.find("event %d is missing or out of order: line %d holds another", want, want+1)
		return errStop
	case l.hash == "":
		v.find("event %d is missing from the log, and no purge accounts for it", want)
	case l.Purged != "":
		v.unaccounted += maphash.Comparable(v.key, events.Link{Seq: l.Seq, Hash: l.Purged})
	}
	v.add(l.entry)
	v.tree.Add(l.hash)
	for _, c := range v.claims {
		if c.Size == v.tree.Size && c.Root() != v.tree.Root() {
			v.find("events 1 to %d are not those that %s covers", c.Size, c.Name)
		}
	}
	if l.Subject == events.ControlAddress(v.Tenant).Subject() {
		return v.applyControl(l)
	}
	return nil
}

func (v *verifier) applyControl(l *line) error {
	keys, first := v.control.Keys, v.control.Seq == 0
	signer, _, _ := strings.Cut(l.Signature, ".")
	if first && slices.Contains(v.roots, signer) {
		keys, _ = keys.With(signer, events.ReviewKey, 0) // A bad key leaves a keyring that admits nothing.
	}
	var r events.Record
	if r, l.err = events.Open(l.stored(), keys); l.err == nil {
		var next *policy.Control
		if next, l.err = v.control.Apply(r); l.err == nil {
			v.control = next
		}
	}
	if first && !errors.Is(l.err, events.ErrNewerFormat) && !v.control.Keys.Live(signer, events.ReviewKey) {
		v.find("event %d: no pinned root key starts the log; check that the public keys are this deployment's", l.Seq)
		return errStop
	}
	if _, started := r.Event.(events.RecoveryStarted); started {
		v.Recoveries++
	}
	return nil
}

func (v *verifier) open(l *line) {
	if l.Subject == "" || l.Subject == events.ControlAddress(v.Tenant).Subject() {
		return
	}
	var r events.Record
	if r, l.err = events.Open(l.stored(), v.control.Keys); l.err != nil {
		return
	}
	if r.Address.Tenant != v.Tenant {
		l.err = events.Corrupt("it is another tenant's")
	}
	if marker, ok := r.Event.(events.Purged); ok {
		l.erased = marker.Erased
	}
}

func (v *verifier) finish(lines *bufio.Scanner) {
	if v.unaccounted != 0 {
		v.find("the events that are shown as purged are not those that the signed purge markers list")
	}
	for _, c := range v.claims {
		if c.Size > v.tree.Size {
			v.find("the log ends at event %d, and %s covers %d: its tail is cut, or that checkpoint is newer than the export", v.tree.Size, c.Name, c.Size)
		} else if _, err := checkpoint.Open(c.Signed, v.Tenant, v.signersAt(c.Size)); err != nil {
			v.find("%s: %v", c.Name, err)
		}
	}
	digest := digestOf(v.sum)
	var last trailer
	if text, _ := v.next(lines); json.Unmarshal(text, &last, json.RejectUnknownMembers(true)) != nil || lines.Scan() {
		v.find("the export does not end with its closing note")
		return
	}
	switch closing, err := checkpoint.Open([]byte(last.Note), v.Tenant, v.signersAt(v.tree.Size)); {
	case err != nil:
		v.find("the closing note: %v", err)
	case closing.Export != digest || closing.Size != v.tree.Size || closing.Root() != v.tree.Root():
		v.find("the export has changed since it was signed")
	}
	if len(v.Findings) == 0 {
		for _, c := range v.claims {
			v.Checkpoints = append(v.Checkpoints, c.Size)
		}
	}
}

// signersAt lists the review keys that were not yet revoked when the log had this size.
func (v *verifier) signersAt(size uint64) (ids []string) {
	for id, key := range v.control.Keys {
		if key.Use == events.ReviewKey && (key.RevokedSeq == 0 || size < key.RevokedSeq) {
			ids = append(ids, id)
		}
	}
	return ids
}
