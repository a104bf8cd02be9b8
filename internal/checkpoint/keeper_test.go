package checkpoint_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/store/storetest"
)

func TestALossUnderRunningProcesses(t *testing.T) {
	conn, folder := brokertest.Start(t), checkpoint.Folder(t.TempDir())
	service := storetest.Start(t, conn, 1)
	service.Propose(storetest.Allowed, "lost")
	keeper := checkpoint.NewKeeper(service.Store, folder)
	if err := keeper.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := storetest.Must(jetstream.New(conn))(t).DeleteStream(t.Context(), eventlog.StreamPrefix+"acme"); err != nil {
		t.Fatal(err)
	}
	fresh := service.Another()
	fresh.Apply(storetest.Policy())

	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := checkpoint.AwaitRecovery(brief, fresh.Store, folder); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a worker goes ahead before the recovery has started: %v", err)
	}
	for range 2 { // The second copy of the service finds the loss explained.
		lagging := checkpoint.Folder(t.TempDir())
		if err := os.CopyFS(string(lagging), os.DirFS(string(folder))); err != nil {
			t.Fatal(err)
		}
		if err := checkpoint.NewKeeper(service.Another().Store, lagging).Check(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if err := checkpoint.AwaitRecovery(t.Context(), fresh.Store, folder); err != nil {
		t.Fatal(err)
	}
	if control := fresh.CachedControl(); control.Recovery.Cause != events.BehindCheckpoint || control.Recovery.Seq != 4 || control.Seq != 4 {
		t.Errorf("the control chain ends at %d, with %+v", control.Seq, control.Recovery)
	}
	patient, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := keeper.Run(patient); err == nil || !strings.Contains(err.Error(), "restart every pool") {
		t.Errorf("a process whose caches describe the lost log goes on: %v", err)
	}
}
