//go:build unix && !race

package chaos_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// listen serves each connection to a new loopback address, until the test ends.
func (c *cluster) listen(serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	c.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// deadEnd is a loopback address that refuses connections: it is bound, and nothing listens.
func (c *cluster) deadEnd() string {
	socket := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	syscall.CloseOnExec(socket)
	c.t.Cleanup(func() { _ = syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		c.t.Fatal(err)
	}
	return "127.0.0.1:" + strconv.Itoa(must(syscall.Getsockname(socket)).(*syscall.SockaddrInet4).Port)
}

// route carries one server's connections to another. While either is cut off, bytes
// wait as they would in a real partition: nobody is told, and they arrive late.
func (c *cluster) route(from, to *node) string {
	return c.listen(func(near net.Conn) {
		far, err := net.Dial("tcp", to.route)
		if err != nil {
			return
		}
		pipe := func(dst, src net.Conn) {
			defer dst.Close()
			_, _ = io.Copy(gated{dst, []*sync.RWMutex{&from.cut, &to.cut}}, struct{ io.Reader }{src})
		}
		go pipe(near, far)
		pipe(far, near)
	})
}

type gated struct {
	to    io.Writer
	gates []*sync.RWMutex
}

func (g gated) Write(data []byte) (int, error) {
	for _, gate := range g.gates {
		gate.RLock()
		gate.RUnlock() //nolint:staticcheck // It only waits for the gate to open.
	}
	return g.to.Write(data)
}

// frame is one operation of the NATS protocol.
type frame struct {
	subject, reply string
	raw            []byte
}

func readFrame(r *bufio.Reader) (f frame, err error) {
	if f.raw, err = r.ReadBytes('\n'); err != nil {
		return f, err
	}
	words := strings.Fields(string(f.raw))
	if len(words) < 3 || !slices.Contains([]string{"PUB", "HPUB", "MSG", "HMSG"}, words[0]) {
		return f, nil
	}
	if f.subject = words[1]; strings.HasPrefix(words[2], "_INBOX") {
		f.reply = words[2]
	}
	body := make([]byte, must(strconv.Atoi(words[len(words)-1]))+len("\r\n"))
	_, err = io.ReadFull(r, body)
	f.raw = append(f.raw, body...)
	return f, err
}

func (f frame) holds(text string) bool { return bytes.Contains(f.raw, []byte(text)) }

// appends reports whether the frame stores an event of this type, or of any if it is empty.
func (f frame) appends(event string) bool {
	inLog := strings.HasPrefix(f.subject, "countersign.log.") || strings.HasPrefix(f.subject, "countersign.control.")
	return inLog && (event == "" || f.holds(`"type":"countersign.`+event+`"`))
}

// trap acts on frames that processes send.
type trap struct {
	match func(*member, frame) bool
	// stored waits for the server to acknowledge the frame, and acts on the acknowledgement.
	stored bool
	// spring acts, and says whether the frame then goes on.
	spring func(*member) (deliver bool)
	// left is how often the trap may yet be set off, and sprung how often it has acted.
	left, sprung int
}

type traps struct {
	mu  sync.Mutex
	set []*trap
}

// arm sets a trap. Disarming it tells how often it acted.
func (ts *traps) arm(t *trap) (disarm func() int) {
	ts.update(func() { ts.set = append(ts.set, t) })
	return func() (sprung int) {
		ts.update(func() { ts.set, sprung = slices.DeleteFunc(ts.set, func(o *trap) bool { return o == t }), t.sprung })
		return sprung
	}
}

func (ts *traps) update(change func()) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	change()
}

func (ts *traps) sprung(t *trap) (n int) {
	ts.update(func() { n = t.sprung })
	return n
}

func (ts *traps) take(m *member, f frame) (taken *trap) {
	ts.update(func() {
		if i := slices.IndexFunc(ts.set, func(t *trap) bool { return t.left > 0 && (!t.stored || f.reply != "") && t.match(m, f) }); i >= 0 {
			taken = ts.set[i]
			taken.left--
		}
	})
	return taken
}

func (ts *traps) spring(t *trap, m *member) bool {
	defer ts.update(func() { t.sprung++ })
	return t.spring(m)
}

// tap stands between a process and a server. It holds the server's own certificate,
// so both sides speak TLS as they do in production.
func (c *cluster) tap(m *member, n *node) string {
	certificate := must(tls.LoadX509KeyPair(c.layout.Path(n.Name, "node.pem"), c.layout.Path(n.Name, "node.key")))
	return "tls://" + c.listen(func(near net.Conn) {
		far, err := net.Dial("tcp", n.client)
		if err != nil {
			return
		}
		defer far.Close()
		info, err := readFrame(bufio.NewReader(far)) // The greeting comes before the handshake.
		if err != nil {
			return
		}
		_, _ = near.Write(info.raw)
		c.relay(m, tls.Server(near, &tls.Config{Certificates: []tls.Certificate{certificate}}), tls.Client(far, c.trust()))
	})
}

func (c *cluster) relay(m *member, process, server net.Conn) {
	var awaited sync.Map
	go forward(process, server, func(f frame, _ func()) bool {
		waiting, ok := awaited.LoadAndDelete(f.subject)
		if !ok {
			return true
		}
		if t := waiting.(*trap); f.holds(`"error"`) || !f.holds(`"seq"`) {
			c.traps.update(func() { t.left++ })
			return true
		}
		return c.traps.spring(waiting.(*trap), m)
	})
	forward(server, process, func(f frame, flush func()) bool {
		switch t := c.traps.take(m, f); {
		case t == nil:
		case t.stored:
			awaited.Store(f.reply, t)
		default:
			flush()
			return c.traps.spring(t, m)
		}
		return true
	})
}

func forward(dst, src net.Conn, passes func(f frame, flush func()) bool) {
	defer dst.Close()
	r, w := bufio.NewReaderSize(src, 64<<10), bufio.NewWriterSize(dst, 64<<10)
	flush := func() { _ = w.Flush() } // The next write fails too.
	for {
		f, err := readFrame(r)
		if err == nil && passes(f, flush) {
			_, err = w.Write(f.raw)
		}
		if err != nil {
			return
		}
		if r.Buffered() == 0 {
			flush()
		}
	}
}
