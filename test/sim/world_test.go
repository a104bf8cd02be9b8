// Package sim_test runs the real decision code (review, ledger, the policy's gate
// and the event codec) on a simulated clock, log, network and target. A seed fixes
// every step, so a failure repeats. The loops around the decisions are written
// here after those of the pools; test/chaos runs the pools themselves.
package sim_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

const (
	timeout = 2 * time.Second
	lease   = timeout + 3*time.Second
	// realLag and realWindow are how the target behaves. Its terms allow for skew on top.
	realLag    = time.Second
	realWindow = 20 * time.Second
	// maxSkew is how far two clocks differ when they are within bounds.
	maxSkew = 2 * time.Second

	faultsEnd = 90 * time.Second
	runEnds   = 12 * time.Minute
)

// regime says what a run may assume.
type regime struct {
	// wild lets clocks differ, and processes stall between their last check and the call, by minutes.
	wild bool
	// forgets gives the target a short dedupe window, and attests lets operators say "did not happen".
	forgets, attests bool
}

type world struct {
	regime
	rand    *rand.Rand
	elapsed time.Duration
	queue   []wakeup
	stops   []func()

	control *policy.Control
	// revokedAt is the log sequence of each revocation.
	revokedAt map[string]uint64
	seq       uint64
	subjects  []*subject

	// seen counts what happened, so that the tests can require that everything did.
	seen     map[string]int
	trace    []string
	breaches []string
}

// subject is one operation: its log, and what the target knows of it.
type subject struct {
	id, verifier string
	address      events.Address
	terms        events.TargetTerms
	// states holds the operation at each revision, from zero.
	states  []review.Operation
	records []events.Record
	effects []effect
}

func (s *subject) head() review.Operation { return s.states[len(s.states)-1] }

type wakeup struct {
	at  time.Duration
	run func()
}

func (w *world) after(d time.Duration, run func()) {
	next := wakeup{w.elapsed + d, run}
	at, _ := slices.BinarySearchFunc(w.queue, next.at, func(other wakeup, at time.Duration) int {
		if other.at <= at {
			return -1
		}
		return 1
	})
	w.queue = slices.Insert(w.queue, at, next)
}

func (w *world) run() {
	for len(w.queue) > 0 && len(w.breaches) == 0 && w.queue[0].at < runEnds {
		next := w.queue[0]
		w.queue, w.elapsed = w.queue[1:], next.at
		next.run()
	}
	for _, stop := range w.stops {
		stop()
	}
}

func (w *world) note(what string, s *subject) {
	w.seen[what]++
	w.trace = append(w.trace, fmt.Sprint(w.elapsed, " ", s.id, " ", what))
}

func (w *world) require(holds bool, s *subject, breach string) {
	if !holds {
		w.breaches = append(w.breaches, s.id+": "+breach)
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }

// fault strikes one time in so many, until the faults stop.
func (w *world) fault(name string, oneIn int) bool {
	strikes := w.elapsed < faultsEnd && w.rand.IntN(oneIn) == 0
	if strikes {
		w.seen[name]++
	}
	return strikes
}

// process is a pool's copy or a person. It runs as a coroutine, and only between its sleeps.
type process struct {
	*world
	name  string
	skew  time.Duration
	yield func(time.Duration) bool
}

// death unwinds a process that has crashed, or that the end of the run has stopped.
type death struct{ final bool }

// spawn runs a step again and again. A crash loses all that the step held.
func (w *world) spawn(name string, every time.Duration, step func(*process)) {
	p := &process{world: w, name: name, skew: w.upTo(maxSkew)}
	if w.wild {
		p.skew = w.upTo(time.Minute)
	}
	live := func() (again bool) {
		defer func() {
			switch cause := recover().(type) {
			case nil:
			case death:
				again = !cause.final
			default:
				panic(cause)
			}
		}()
		for {
			p.sleep(w.upTo(2 * every))
			step(p)
		}
	}
	resume, stop := iter.Pull(func(yield func(time.Duration) bool) {
		for p.yield = yield; live(); {
			p.name += "'"
		}
	})
	var wake func()
	wake = func() {
		if d, ok := resume(); ok {
			w.after(d, wake)
		}
	}
	w.stops = append(w.stops, stop)
	w.after(0, wake)
}

func (p *process) now() time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(p.elapsed + p.skew)
}

func (p *process) sleep(d time.Duration) {
	if !p.yield(d) {
		panic(death{final: true})
	}
}

// hop is a trip over the network, during which the process may freeze or die.
func (p *process) hop() {
	if p.sleep(p.upTo(20 * time.Millisecond)); p.fault("freeze", 40) {
		p.sleep(p.upTo(3 * lease))
	}
	if p.fault("crash", 25) {
		panic(death{})
	}
}

// update decides on a state that may be stale, and appends by compare-and-swap. It
// reports the event only if this process knows that its own append won.
func (p *process) update(s *subject, decide func(review.Operation, time.Time) (events.Event, error)) (review.Operation, events.Event) {
	op := s.head()
	if p.fault("stale state", 10) {
		op = s.states[p.rand.IntN(len(s.states))]
	}
	p.hop()
	now := p.now()
	event, err := decide(op, now)
	if event == nil || err != nil {
		return op, nil
	}
	r := events.Record{Address: s.address, Revision: op.Revision + 1, Prev: op.Head, Time: now, Event: event}
	if p.fault("late append", 25) {
		p.after(p.upTo(4*lease), func() { p.append(s, r) })
		return op, nil
	}
	p.hop()
	won := p.append(s, r)
	op = s.head()
	if p.hop(); !won || p.fault("lost acknowledgement", 15) {
		return op, nil
	}
	return op, event
}

// append stores the record's bytes, and replays what they decode to.
func (w *world) append(s *subject, r events.Record) (won bool) {
	if s.head().Head != r.Prev {
		w.seen["conflict"]++
		return false
	}
	data, err := events.Encode(r)
	if err == nil {
		r, err = events.Decode(s.address.Subject(), data)
	}
	w.seq++
	r.Link = events.Link{Seq: w.seq, Hash: events.Sum(data)}
	op, replayErr := s.head().Apply(r)
	if err != nil || replayErr != nil {
		w.require(false, s, fmt.Sprint("a decision gave an event that does not replay: ", err, replayErr))
		return false
	}
	s.states, s.records = append(s.states, op), append(s.records, r)
	w.note(string(events.TypeOf(r.Event)), s)
	w.checkRecord(s)
	return true
}

func (w *world) govern(event events.Event) {
	w.seq++
	c := w.control
	w.control = must(c.Apply(events.Record{Revision: c.Revision + 1, Prev: c.Head, Link: events.Link{Seq: w.seq}, Event: event}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }
