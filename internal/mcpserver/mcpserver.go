// Package mcpserver offers a project's action kinds to a model, as MCP tools.
//
// It is a face on the Go client, and so can do no more than its principal. It
// has no tool that votes, whatever that principal's roles: an answer that comes
// through the agent's own client is no independent approval. An action is never
// decoded here, so its numbers and escapes reach the service as they were sent.
package mcpserver

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
)

// refreshPeriod is how soon a client that does not ask learns that the tools have changed.
const refreshPeriod = 5 * time.Second

const instructions = "These tools ask Countersign to act for you. People may have to approve first, which can take hours; you cannot approve. " +
	"Each result says where the operation stands and what to do next. Follow one with status or await. " +
	"Never work around a rejection, and never repeat by other means an action whose outcome is unknown."

// Options configure a Server. All but Correlation are required.
type Options struct {
	Client *client.Client
	// Patience bounds the wait for the answer to one command.
	Patience time.Duration
	// Correlation goes on every proposal.
	Correlation events.Correlation
	Log         *slog.Logger
}

// Server serves one MCP client.
type Server struct {
	Options
	mcp *mcp.Server

	mu      sync.Mutex
	known   api.Description
	offered []string
}

// New returns a server. It starts nothing.
func New(o Options) *Server {
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
	}
	s := &Server{Options: o, mcp: mcp.NewServer(
		&mcp.Implementation{Name: "countersign", Version: version}, &mcp.ServerOptions{Instructions: instructions},
	)}
	s.mcp.AddTool(statusTool(), answering(s.status))
	s.mcp.AddTool(awaitTool(), answering(s.await))
	s.mcp.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				_ = s.refresh(ctx) // The last list is better than none; a call will name the fault.
			}
			return next(ctx, method, request)
		}
	})
	return s
}

// Run serves until the client hangs up or ctx ends.
func (s *Server) Run(ctx context.Context, transport mcp.Transport) error {
	if err := s.refresh(ctx); err != nil {
		return fmt.Errorf("cannot read the action kinds: %w", err)
	}
	var refresher sync.WaitGroup
	defer refresher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	refresher.Go(func() {
		for stream.Sleep(ctx, refreshPeriod) {
			_ = s.refresh(ctx) // As for a list.
		}
	})
	if err := s.mcp.Run(ctx, transport); ctx.Err() == nil {
		return err
	}
	return nil
}

// refresh makes the tools match the policy and the principal's roles.
func (s *Server) refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, err := call(ctx, s, api.Describe, struct{}{})
	if d.Pauses = nil; err != nil || reflect.DeepEqual(d, s.known) {
		return err
	}
	stale := map[string]bool{}
	for _, name := range s.offered {
		stale[name] = true
	}
	s.known, s.offered = d, nil
	for _, kind := range d.Actions {
		tool, err := kindTool(d, kind)
		if err != nil {
			s.Log.Warn("an action kind is not offered as a tool", "kind", kind.Kind, "cause", err)
			continue
		}
		s.mcp.AddTool(tool, answering(func(ctx context.Context, in proposal) (api.Operation, error) { return s.propose(ctx, kind, in) }))
		s.offered = append(s.offered, tool.Name)
		delete(stale, tool.Name)
	}
	for name := range stale {
		s.mcp.RemoveTools(name)
	}
	return nil
}

func call[Request, Reply any](ctx context.Context, s *Server, verb api.Verb[Request, Reply], request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	return client.Call(ctx, s.Client, verb, request)
}
