// Package roomy runs short jobs on goroutines whose stacks have already grown. A
// fresh goroutine would copy its stack several times in every command and attempt.
package roomy

import (
	"sync"
	"time"
)

// rest is how long a goroutine waits for another job before it ends.
const rest = 200 * time.Millisecond

var idle = make(chan func())

// Go runs the job at once, like a go statement.
func Go(job func()) {
	select {
	case idle <- job:
	default:
		go work(job)
	}
}

// GoIn is Go for a job that the group waits for.
func GoIn(group *sync.WaitGroup, job func()) {
	group.Add(1)
	Go(func() {
		defer group.Done()
		job()
	})
}

func work(job func()) {
	timer := time.NewTimer(rest)
	defer timer.Stop()
	for {
		job()
		timer.Reset(rest)
		select {
		case job = <-idle:
		case <-timer.C:
			return
		}
	}
}
