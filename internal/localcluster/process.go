package localcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"countersign.example/countersign/internal/keys"
)

// Addresses say where a node listens and how the nodes reach each other.
type Addresses struct {
	Client, Route, Advertise string
	Peers                    []string
}

// Node describes a server that runs the nats-server in the folder bin.
func (l Layout) Node(bin, name string, a Addresses) *Process {
	var routes []string
	for _, peer := range a.Peers {
		routes = append(routes, strconv.Quote("tls://"+peer))
	}
	return &Process{
		Name: name, Dir: l.Path(name), Log: l.Path(name + ".log"),
		Path: filepath.Join(bin, "nats-server"), Args: []string{"-c", "cluster.conf"},
		Env: []string{
			"NODE_NAME=" + name, `NODE_STORE="store"`, "NODE_STORE_LIMIT=10GB",
			"NODE_LISTEN=" + strconv.Quote(a.Client), "NODE_ROUTE_LISTEN=" + strconv.Quote(a.Route),
			"NODE_ROUTE_ADVERTISE=" + strconv.Quote(a.Advertise), "NODE_ROUTES=[" + strings.Join(routes, ",") + "]",
		},
	}
}

// Pool describes one copy of a pool, whose command is in the folder bin.
func (l Layout) Pool(bin string, pool keys.Name, name string, args ...string) *Process {
	return &Process{
		Name: name, Dir: string(l), Log: l.Path(name + ".log"), Path: filepath.Join(bin, string(pool)),
		Args: append([]string{"--config", l.Config(), "--dir", string(pool)}, args...),
	}
}

// Process is a command that can be started again after it has ended. Its output is appended to Log.
type Process struct {
	Name, Path, Dir, Log string
	Args, Env            []string

	mu      sync.Mutex
	current *life
}

type life struct {
	process *os.Process
	// logStart is where this life's output begins.
	logStart int64
	ended    chan struct{}
	err      error
}

func (p *Process) life() *life {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// Start starts the command.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return err
	}
	command := exec.Command(p.Path, p.Args...) //nolint:gosec // The caller names its own binaries.
	command.Dir, command.Env, command.Stdout, command.Stderr = p.Dir, append([]string{}, p.Env...), log, log
	command.SysProcAttr = tiedToParent()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := command.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	l := &life{process: command.Process, logStart: info.Size(), ended: make(chan struct{})}
	p.current = l
	go func() {
		l.err = command.Wait()
		close(l.ended)
	}()
	return nil
}

// Ended is closed when the started command has ended.
func (p *Process) Ended() <-chan struct{} { return p.life().ended }

// Running reports whether the command was started and has not ended.
func (p *Process) Running() bool {
	l := p.life()
	if l == nil {
		return false
	}
	select {
	case <-l.ended:
		return false
	default:
		return true
	}
}

// Signal sends a signal to the started command.
func (p *Process) Signal(signal os.Signal) error { return p.life().process.Signal(signal) }

// Stop sends a signal, waits for the end and returns how the command ended.
func (p *Process) Stop(signal os.Signal) error {
	l := p.life()
	if l == nil {
		return nil
	}
	if err := l.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-l.ended
	return l.err
}

// Output is what the command has written since it was last started.
func (p *Process) Output() string {
	l := p.life()
	data, err := os.ReadFile(p.Log)
	if l == nil || err != nil || int64(len(data)) < l.logStart {
		return ""
	}
	return string(data[l.logStart:])
}

// Ready reports whether the server or pool has said that it is ready.
func (p *Process) Ready() bool {
	output := p.Output()
	return p.Running() && (strings.Contains(output, "msg=ready") || strings.Contains(output, " is ready"))
}
