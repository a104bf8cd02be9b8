// Package brokertest starts real JetStream servers for tests: on loopback, with
// fsync always and no authentication. They stop when the test ends.
package brokertest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/internal/freeport"
)

const patience = 30 * time.Second

// Start runs one server and returns a connection to it.
func Start(t testing.TB) *nats.Conn {
	t.Helper()
	return Connect(t, run(t, options(t)).ClientURL())
}

// Cluster runs three servers and returns a connection that can reach each of them.
func Cluster(t testing.TB) *nats.Conn {
	t.Helper()
	conn, _ := ClusterServers(t)
	return conn
}

// ClusterServers is Cluster for a test that stops servers.
func ClusterServers(t testing.TB) (*nats.Conn, []*server.Server) {
	t.Helper()
	addresses := []netip.AddrPort{freeport.Pick(), freeport.Pick(), freeport.Pick()}
	var routes, urls []string
	for _, address := range addresses {
		routes = append(routes, "nats://"+address.String())
	}
	var servers []*server.Server
	for i, address := range addresses {
		o := options(t)
		o.ServerName = fmt.Sprintf("n%d", i+1)
		o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: int(address.Port())}
		o.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		s := run(t, o)
		servers, urls = append(servers, s), append(urls, s.ClientURL())
	}
	conn := Connect(t, strings.Join(urls, ","))
	Eventually(t, "the cluster can place three replicas", func() bool { return placesThree(t.Context(), conn) })
	return conn, servers
}

func placesThree(ctx context.Context, conn *nats.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "PROBE", Replicas: 3, Storage: jetstream.MemoryStorage})
	}
	return err == nil
}

// Connect opens another connection, as a second process would.
func Connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// OnWrite shows a test all that a connection is about to send. The test may delay it, or change it in place.
func OnWrite(see func(outgoing []byte)) nats.Option { return nats.SetCustomDialer(tap{see: see}) }

type tap struct {
	net.Conn
	see func([]byte)
}

func (t tap) Dial(network, address string) (conn net.Conn, err error) {
	t.Conn, err = new(net.Dialer).DialContext(context.Background(), network, address)
	return &t, err
}

func (t tap) Write(outgoing []byte) (int, error) {
	t.see(outgoing)
	return t.Conn.Write(outgoing)
}

// EachSize runs a test against one server and against a cluster of three.
func EachSize(t *testing.T, test func(t *testing.T, conn *nats.Conn, replicas int)) {
	t.Helper()
	for replicas, start := range map[int]func(testing.TB) *nats.Conn{1: Start, 3: Cluster} {
		t.Run(fmt.Sprintf("R%d", replicas), func(t *testing.T) {
			t.Parallel()
			test(t, start(t), replicas)
		})
	}
}

// Eventually waits for a condition and fails the test if it does not come to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func options(t testing.TB) *server.Options {
	return &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
		JetStream: true, StoreDir: t.TempDir(), SyncAlways: true,
	}
}

func run(t testing.TB, o *server.Options) *server.Server {
	t.Helper()
	s, err := server.NewServer(o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(patience) {
		t.Fatal("the NATS server did not start")
	}
	return s
}
