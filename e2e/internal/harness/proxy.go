package harness

import (
	"io"
	"net"
	"strings"
	"sync"
)

// A Proxy passes TCP connections on to a server, until it is cut. A client of a
// cluster learns the servers' own addresses and would go round it, so put it in
// front of a single server.
type Proxy struct {
	listener net.Listener
	target   string

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
	held  map[net.Conn][]byte // by server connection; nil unless the proxy holds
}

// StartProxy forwards to a server's URL or HOST:PORT.
func StartProxy(t T, target string) *Proxy {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, "start a proxy", err)
	p := &Proxy{listener: l, target: strings.TrimPrefix(target, "nats://")}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.forward(client) })
		}
	})
	t.Cleanup(func() {
		l.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

func (p *Proxy) forward(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	if !p.admit(client, server) {
		return
	}
	// Whichever side ends first, for whatever reason, ends the other.
	go func() {
		_, _ = io.Copy(upstream{p, server}, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// upstream is the way from a client to the server.
type upstream struct {
	*Proxy
	server net.Conn
}

func (u upstream) Write(data []byte) (int, error) {
	u.mu.Lock()
	if u.held != nil {
		defer u.mu.Unlock()
		u.held[u.server] = append(u.held[u.server], data...)
		return len(data), nil
	}
	u.mu.Unlock()
	return u.server.Write(data)
}

func (p *Proxy) admit(conns ...net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.cut {
		p.conns = append(p.conns, conns...)
	}
	return !p.cut
}

// URL is where clients connect.
func (p *Proxy) URL() string { return "nats://" + p.listener.Addr().String() }

// Cut closes every connection, and each new one until Heal.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		c.Close()
	}
	p.cut, p.conns = true, nil
}

// Heal lets new connections through again.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = false
}

// Hold keeps back what clients send, until Release. They still hear the server.
func (p *Proxy) Hold() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = map[net.Conn][]byte{}
}

// Release ends a Hold, and returns what the server has now been sent late.
func (p *Proxy) Release() (late []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for server, data := range p.held {
		n, _ := server.Write(data) // the client may have hung up
		late = append(late, data[:n]...)
	}
	p.held = nil
	return late
}
