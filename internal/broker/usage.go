package broker

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// usageTimeout is short because a server that is down would hold up every reading for this long.
const usageTimeout = time.Second

// StoreUsage is one server's use of its file store, in bytes.
type StoreUsage struct{ Used, Limit int64 }

// Usage asks every server. Without an error, at least one has answered.
func Usage(ctx context.Context, conn *nats.Conn) ([]StoreUsage, error) {
	reports, err := askServers(ctx, conn, usageTimeout)
	usage := make([]StoreUsage, len(reports))
	for i, r := range reports {
		usage[i] = StoreUsage{Used: r.Data.Storage, Limit: r.Data.Config.MaxStorage}
	}
	return usage, err
}
