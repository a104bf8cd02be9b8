package roomy

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// The bubble fails the test if a goroutine is still idle at its end.
func TestJobsNeverWaitForEachOtherAndIdleGoroutinesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiting := func() int {
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			return len(idle)
		}
		together := func(jobs int) {
			var begun, ended sync.WaitGroup
			begun.Add(jobs)
			for range jobs {
				GoIn(&ended, func() { begun.Done(); begun.Wait() })
			}
			ended.Wait()
		}
		together(50)
		for range 5 {
			if n := waiting(); n < 3 {
				t.Fatalf("%d goroutines are left for a steady three jobs", n)
			}
			together(3)
			time.Sleep(rest * 3 / 4)
		}
		if n := waiting(); n != 3 {
			t.Errorf("a steady three jobs keep %d goroutines", n)
		}
		time.Sleep(3 * rest)
		if n := waiting(); n != 0 {
			t.Errorf("%d goroutines are left at rest", n)
		}
	})
}
