package eventlog

import (
	"context"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
)

// State is the size of a log at one moment.
type State struct {
	LastSeq, Messages, Bytes uint64
	Replicas                 int
	// Lagging counts the replicas that are offline or behind.
	Lagging int
}

// State asks the leader.
func (l *Log) State(ctx context.Context) (State, error) {
	info, err := l.stream.Info(ctx)
	state := State{LastSeq: info.State.LastSeq, Messages: info.State.Msgs, Bytes: info.State.Bytes, Replicas: info.Config.Replicas}
	if info.Cluster != nil {
		for _, peer := range info.Cluster.Replicas {
			if peer.Offline || !peer.Current {
				state.Lagging++
			}
		}
	}
	return state, err
}

// Read is Follow that ends at the log's last message.
func (l *Log) Read(ctx context.Context, after uint64, handle func([]events.Stored) error) error {
	return l.follow(ctx, stream.Range{Filter: ">", After: after, Finite: true}, handle)
}
