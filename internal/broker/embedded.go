package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"countersign.example/countersign/internal/keys"
)

// Server is an embedded NATS server.
type Server struct {
	server *server.Server
	// service is the account that has JetStream.
	service *server.Account
}

// Start runs a server on the data folder and returns once it takes connections.
// Port 0 picks a free port.
func Start(dataDir, listen string, set *keys.Set, log *slog.Logger) (*Server, error) {
	options, err := embeddedOptions(dataDir, listen, set)
	if err != nil {
		return nil, err
	}
	if err := undoHalfErasures(options.StoreDir); err != nil {
		return nil, fmt.Errorf("cannot check the store for an interrupted erasure: %w", err)
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	logger := &serverLog{log: log.With("part", "nats"), fatal: make(chan string, 1)}
	s.SetLogger(logger, false, false)
	s.Start() // Returns when the store is recovered, however long that takes.
	embedded := &Server{server: s}
	select {
	case cause := <-logger.fatal:
		embedded.Stop()
		return nil, fmt.Errorf("the NATS server cannot start: %s; if the port is taken, change listen.nats in the config", cause)
	default:
	}
	if !s.ReadyForConnections(time.Minute) {
		embedded.Stop()
		return nil, errors.New("the NATS server did not start within a minute")
	}
	if embedded.service, err = s.LookupAccount("SERVICE"); err != nil {
		embedded.Stop()
		return nil, fmt.Errorf("accounts.conf has no account SERVICE: %w", err)
	}
	return embedded, nil
}

// InProcessConn implements stream.Local.
func (s *Server) InProcessConn() (net.Conn, error) {
	conn, err := s.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	return newSpool(conn), nil
}

// Listens implements stream.Local.
func (s *Server) Listens(subject string) bool { return s.service.SubscriptionInterest(subject) }

// Alone implements stream.Local.
func (s *Server) Alone() bool { return s.service.NumLocalConnections() == 1 }

func embeddedOptions(dataDir, listen string, set *keys.Set) (*server.Options, error) {
	if err := WriteConfig(dataDir, set); err != nil {
		return nil, err
	}
	options, err := server.ProcessConfigFile(ConfigFile(dataDir))
	if err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("listen.nats: %w", err)
	}
	options.Host, options.Port = "", address.Port
	if address.IP != nil {
		options.Host = address.IP.String()
	}
	if address.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	options.StoreDir, options.NoSigs = StoreFolder(dataDir), true
	return options, nil
}

// URL is where a process on this machine reaches the server.
func (s *Server) URL() string { return "nats://" + Reachable(s.server.Addr().String()) }

// Reachable turns an address that a server listens on into one that a local client can dial.
func Reachable(listen string) string {
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err == nil && (address.IP == nil || address.IP.IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(address.Port))
	}
	return listen
}

// Stop shuts the server down and waits for it.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// serverLog keeps the server's warnings and errors. Its traces would hold payloads.
type serverLog struct {
	log   *slog.Logger
	fatal chan string
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, args ...any)  { l.write(slog.LevelWarn, format, args) }
func (l *serverLog) Errorf(format string, args ...any) { l.write(slog.LevelError, format, args) }

// write treats a refused connection as routine: every pool makes one, to check that anonymous clients are kept out.
func (l *serverLog) write(level slog.Level, format string, args []any) {
	message := fmt.Sprintf(format, args...)
	if strings.Contains(message, "authentication error") || strings.HasPrefix(message, "Auth callout service returned an error") {
		level = slog.LevelInfo
	}
	l.log.Log(context.Background(), level, message)
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
