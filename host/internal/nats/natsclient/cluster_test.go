package natsclient_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/wasmark/wasmark/e2e/testport"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// A cluster is three servers in this process.
type cluster struct {
	t       *testing.T
	servers []*server.Server
	files   []string
}

func startCluster(t *testing.T, config string) *cluster {
	t.Helper()
	c := &cluster{t: t}
	addresses := []string{testport.Reserve(t), testport.Reserve(t), testport.Reserve(t)}
	for i, address := range addresses {
		others := slices.Delete(slices.Clone(addresses), i, i+1)
		file := tempFile(t, fmt.Sprintf(`server_name: n%d
listen: "127.0.0.1:-1"
jetstream {store_dir: %q}
cluster {name: c, listen: %q, authorization {user: route, password: joined, timeout: 60}, routes: ["nats://route:joined@%s", "nats://route:joined@%s"]}
%s`, i, t.TempDir(), address, others[0], others[1], config))
		opts := sure(server.ProcessConfigFile(file))
		opts.NoSigs = true
		s := sure(server.NewServer(opts))
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		s.Start()
		c.servers, c.files = append(c.servers, s), append(c.files, file)
	}
	pollUntil(t, "the cluster has a leader that knows all servers", func() bool {
		return slices.ContainsFunc(c.servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == len(c.servers) })
	})
	return c
}

// cutOff ends a server's routes and keeps new ones from forming, by giving it another password for them.
// The others get a new one too, or they would keep a route that it was just then making with the old one.
func (c *cluster) cutOff(i int) {
	c.t.Helper()
	c.setRoutePassword(i, "apart")
	for other := range c.servers {
		if other != i {
			c.setRoutePassword(other, "together")
		}
	}
	pollUntil(c.t, "the routes are gone", func() bool { return c.servers[i].NumRoutes() == 0 })
}

func (c *cluster) setRoutePassword(i int, password string) {
	c.t.Helper()
	config := strings.ReplaceAll(string(sure(os.ReadFile(c.files[i]))), "joined", password)
	if err := os.WriteFile(c.files[i], []byte(config), 0o600); err != nil {
		c.t.Fatal(err)
	}
	if err := c.servers[i].Reload(); err != nil {
		c.t.Fatal(err)
	}
}

// mustCreate tries again, since a new cluster may not yet know its servers' resources.
// mustCreate returns once the stream listens. In a cluster, a server hears of its subjects only after it was created.
func mustCreate(t *testing.T, c *natsclient.Conn, config jetstream.Config) {
	t.Helper()
	pollUntil(t, "stream "+config.Name+" is created", func() bool { return c.Create(t.Context(), config) == nil })
	neverStored := jetstream.Message{Subject: strings.ReplaceAll(config.Subjects[0], ">", "x"), Swap: true, After: 1 << 60}
	pollUntil(t, "stream "+config.Name+" listens", func() bool {
		_, err := c.Publish(t.Context(), config.Name, neverStored)
		return errors.Is(err, jetstream.ErrConflict)
	})
}

func TestNewConsumersAnswerOnACluster(t *testing.T) {
	behindLeaf, hub := throughLeafOfCluster(t)
	direct, _ := mustOpen(t, urlFlag(hub))
	ctx := t.Context()
	sure(direct.Publish(ctx, "S", jetstream.Message{Subject: "s.a"}))
	// A consumer is placed on any of the servers, and a first pull may or may not reach it.
	for _, c := range slices.Repeat([]*natsclient.Conn{direct, behindLeaf}, 50) {
		consumer := sure(c.Consume(ctx, "S", nil, 1))
		if fed, found := sure(consumer.Read(ctx)), sure(c.Next(ctx, "S", "s.a", 1)); len(fed) != 1 || found.Seq != 1 {
			t.Fatalf("the consumer gave %v, and Next %v", fed, found)
		}
		consumer.Close()
	}
}

func TestAConnectionLeavesAServerThatIsCutOff(t *testing.T) {
	servers := startCluster(t, "")
	setUp, _ := mustOpen(t, urlFlag(servers.servers[0]))
	mustCreate(t, setUp, jetstream.Config{Name: "S", Subjects: []string{"s"}})
	// The stream's leader is the hardest case, since it goes on answering for a while.
	leader := -1
	pollUntil(t, "the stream has a leader", func() bool {
		leader = slices.IndexFunc(servers.servers, func(s *server.Server) bool { return s.JetStreamIsStreamLeader("$G", "S") })
		return leader >= 0
	})
	// It is given one URL, and learns of the others from a server that will forget them.
	c, log := mustOpen(t, urlFlag(servers.servers[leader]))
	pollUntil(t, "the other servers are advertised", func() bool { return len(c.NC.DiscoveredServers()) == 2 })
	c.FollowMajority("S")

	servers.cutOff(leader)
	pollUntil(t, "a write succeeds", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.Publish(ctx, "S", jetstream.Message{Subject: "s"})
		return err == nil
	})
	log.await(t, "has lost touch with its cluster")
	if moves := c.NC.Stats().Reconnects; moves != 1 {
		t.Errorf("the connection moved %d times:\n%s", moves, log)
	}

	// A host that starts now, and happens on that server first, does not stay there either.
	late, _ := mustOpen(t, "--timeout=2s", "--nats="+servers.servers[leader].ClientURL()+","+servers.servers[(leader+1)%3].ClientURL())
	late.FollowMajority("S")
	pollUntil(t, "the late connection is with the majority", func() bool {
		id := late.NC.ConnectedServerId()
		return id != "" && id != servers.servers[leader].ID()
	})
}
