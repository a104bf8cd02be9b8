package policy

import (
	"errors"

	"countersign.example/countersign/events"
)

// startRecovery puts every project in recovery mode. One that was still in it keeps its earlier loss.
func (c *Control) startRecovery(e events.RecoveryStarted, r events.Record) {
	c.Recovery = events.Recovery{RecoveryStarted: e, Seq: r.Link.Seq, At: r.Time}
	for name := range c.Projects {
		p := c.edit(name)
		earlier := p.Recovery
		if p.Recovery = c.Recovery; earlier.Active() && earlier.LostFrom.Before(e.LostFrom) {
			p.Recovery.LostFrom = earlier.LostFrom
		}
	}
}

// Recovering reports whether any project is in recovery mode.
func (c *Control) Recovering() bool {
	for _, p := range c.Projects {
		if p.Recovery.Active() {
			return true
		}
	}
	return false
}

func (p *Project) endRecovery() error {
	if !p.Recovery.Confirmed {
		return errors.New("confirm the principals before ending the recovery")
	}
	p.Recovery.Ended = true
	return nil
}
