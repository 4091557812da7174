package natsclient

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

const (
	majorityCheckEvery = 2 * time.Second
	// A server stops advertising the servers that it has lost its routes to, which are the ones needed
	// for a failover. So they are remembered for this long after the last successful check.
	rememberServersFor = time.Minute
)

// FollowMajority keeps the connection on a server that can reach a majority of
// a stream's replicas, until the connection is closed.
//
// A server that is cut off from its cluster still answers pings, so the client
// would stay with it. The connection moves only to a server through which the
// stream has just been seen to work. So it stays put during an election, and
// while the stream is down for everyone.
func (c *Conn) FollowMajority(name string) {
	if c.embedded != nil {
		return
	}
	f := &failover{conn: c, stream: name, advertised: map[string]time.Time{}}
	f.noteAdvertised()
	go func() {
		for pauses := retry.NewBackoff(majorityCheckEvery, majorityCheckEvery); pauses.Wait(c.life) == nil; {
			guarded(c.log, "follow the cluster's majority", f.check)
		}
	}()
}

type failover struct {
	conn       *Conn
	stream     string
	advertised map[string]time.Time // when the cluster last named each HOST:PORT
}

// target is a way to a server. The URL gives the credentials, and the name that its certificate must have.
type target struct {
	url     *url.URL
	address string // to dial in place of the URL's, unless it is empty
}

func (f *failover) check() {
	c := f.conn
	if !c.NC.IsConnected() || c.NC.ConnectedClusterName() == "" && len(c.NC.Servers()) == 1 {
		return
	}
	f.noteAdvertised()
	if err := c.reachesMajority(c.life, f.stream); err == nil {
		maps.DeleteFunc(f.advertised, func(_ string, named time.Time) bool { return time.Since(named) > rememberServersFor })
		return
	}
	for pauses := retry.NewBackoff(majorityCheckEvery/2, majorityCheckEvery/2); ; {
		here := c.NC.ConnectedServerId()
		better := f.findServer(here)
		// An election may have ended meanwhile, for this server as for the others.
		cause := c.reachesMajority(c.life, f.stream)
		if cause == nil || here == "" || here != c.NC.ConnectedServerId() {
			return
		}
		if better != nil {
			c.log.Warn("this NATS server has lost touch with its cluster; moving to another",
				"server", c.NC.ConnectedServerName(), "to", better.address, "cause", cause)
			c.moveTo(better)
			return
		}
		if pauses.Wait(c.life) != nil {
			return
		}
	}
}

func (f *failover) noteAdvertised() {
	for _, server := range f.conn.NC.DiscoveredServers() {
		if u, err := url.Parse(server); err == nil {
			f.advertised[u.Host] = time.Now()
		}
	}
}

var errNoMajority = errors.New("most of the stream's replicas are out of reach")

// reachesMajority fails if writes to a stream cannot succeed through the connected server.
func (c *Conn) reachesMajority(ctx context.Context, name string) error {
	info, err := c.Info(ctx, name)
	switch {
	case errors.Is(err, jetstream.ErrNoStream), errors.Is(err, jetstream.ErrDenied):
		return nil // another server would say the same
	case err == nil && info.InSync <= info.Replicas/2:
		return errNoMajority // a leader that is cut off takes up to 20 s to step down
	}
	return err
}

// findServer tries all known servers at once, and returns the first other one that reaches the majority, or nil.
func (f *failover) findServer(here string) (found *target) {
	ctx, cancel := context.WithCancel(f.conn.life)
	defer cancel()
	targets := f.targets()
	verdicts := make(chan *target, len(targets))
	for _, t := range targets {
		go func() {
			var verdict *target
			guarded(f.conn.log, "try another server", func() { verdict = f.try(ctx, t, here) })
			verdicts <- verdict
		}()
	}
	// A server that is down must not hold up the next round for its whole connect timeout.
	timeout := time.After(requestTimeout + time.Second)
	for range targets {
		select {
		case found = <-verdicts:
		case <-timeout:
			return nil
		}
		if found != nil {
			break
		}
	}
	return found
}

// targets includes the present URL, since a name or a load balancer can lead to several servers.
func (f *failover) targets() (targets []target) {
	for _, server := range f.conn.NC.ServerPool() {
		if _, advertised := f.advertised[server.URL.Host]; !advertised {
			targets = append(targets, target{url: server.URL})
		}
	}
	if len(targets) > 0 {
		for address := range f.advertised {
			targets = append(targets, target{targets[0].url, address})
		}
	}
	return targets
}

// try returns t with the address that it led to, if the stream works through that server.
func (f *failover) try(ctx context.Context, t target, here string) *target {
	trial, err := f.conn.connectAgain("trial", &t)
	if err != nil {
		return nil
	}
	defer trial.NC.Close()
	t.address = trial.NC.ConnectedAddr()
	if trial.NC.ConnectedServerId() == here || trial.reachesMajority(ctx, f.stream) != nil {
		return nil
	}
	return &t
}

// moveTo reconnects. It tries t first or, if that is nil, the next server in the client's list.
func (c *Conn) moveTo(t *target) {
	c.next.set(t)
	_ = c.NC.ForceReconnect() // fails only on a closed connection
}

// nextTarget directs one attempt to connect. The client first asks it for a URL, and then dials through it.
type nextTarget struct {
	mu     sync.Mutex
	target *target
}

func (n *nextTarget) set(t *target) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.target = t
}

// server picks the target's URL. Without one, the client takes its servers in turn.
func (n *nextTarget) server(pool []nats.Server, _ nats.ServerInfo) (*nats.Server, time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(pool, func(s nats.Server) bool { return n.target != nil && s.URL.String() == n.target.url.String() })
	if i < 0 {
		return nil, 0
	}
	return &pool[i], 0
}

// address returns what to dial in place of usual, and forgets the target.
func (n *nextTarget) address(usual string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.target
	n.target = nil
	if t == nil || t.address == "" {
		return usual
	}
	return t.address
}
