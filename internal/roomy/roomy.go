// Package roomy runs short jobs on goroutines whose stacks have already grown. A
// fresh goroutine would copy its stack several times in every command and attempt.
package roomy

import (
	"slices"
	"sync"
	"time"
)

// rest is how long a goroutine waits for another job, at least, before it ends.
const rest = 150 * time.Millisecond

var (
	mu sync.Mutex
	// idle is a stack, so that a job gets the goroutine that is most likely still in the processor's cache.
	idle []chan func()
	// unused counts those at its bottom that have had no job since the last trim.
	unused   int
	trimming bool
)

// Go runs the job at once, like a go statement.
func Go(job func()) {
	mu.Lock()
	top := len(idle) - 1
	if top < 0 {
		mu.Unlock()
		go work(job)
		return
	}
	jobs := idle[top]
	idle, unused = idle[:top], min(unused, top)
	mu.Unlock()
	jobs <- job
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
	for jobs := make(chan func(), 1); job != nil; job = <-jobs {
		job()
		mu.Lock()
		if idle = append(idle, jobs); !trimming {
			trimming = true
			time.AfterFunc(rest, trim)
		}
		mu.Unlock()
	}
}

func trim() {
	mu.Lock()
	defer mu.Unlock()
	for _, jobs := range idle[:unused] {
		close(jobs)
	}
	idle = slices.Delete(idle, 0, unused)
	unused = len(idle)
	if trimming = unused > 0; trimming {
		time.AfterFunc(rest, trim)
	}
}
