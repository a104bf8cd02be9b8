package rollcall_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/rollcall"
)

func TestASilentProcessIsNotTakenToBeGone(t *testing.T) {
	conn := brokertest.Start(t)
	stalled, wake := context.WithCancel(t.Context())
	defer wake()
	var asked atomic.Bool
	err := rollcall.Answer(brokertest.Connect(t, conn.ConnectedUrl()), func() rollcall.Process {
		asked.Store(true)
		<-stalled.Done()
		return rollcall.Process{PID: 7}
	})
	if err != nil {
		t.Fatal(err)
	}
	if present, err := rollcall.Call(t.Context(), conn); !asked.Load() || err == nil || !strings.Contains(err.Error(), "1 of 1") {
		t.Errorf("while it stalls: got %v and %v", present, err)
	}
	wake()
	if present, err := rollcall.Call(t.Context(), conn); err != nil || len(present) != 1 || present[0].PID != 7 {
		t.Errorf("once it answers: got %v and %v", present, err)
	}
}
