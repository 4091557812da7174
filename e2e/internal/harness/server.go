package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// A Server is a nats-server process with JetStream, by default of the version in go.mod.
// Its Process is the latest run; its data and ports outlast a restart.
type Server struct {
	*Process
	Name    string
	Address string // HOST:PORT for clients
	Node    *Node  // nil if it runs beside the test

	t       T
	config  string
	version string // empty for the default
}

// NATS starts a single server. Lines of config are added to its own.
func NATS(t T, config ...string) *Server {
	t.Helper()
	return NATSVersion(t, suiteVersion, config...)
}

// NATSVersion is NATS with a released server, such as v2.10.27, which is built once on each machine.
func NATSVersion(t T, version string, config ...string) *Server {
	t.Helper()
	Require(t, need(t))
	s := &Server{t: t, Name: "single", Address: FreeAddress(t), version: version}
	s.config = File(t, "nats.conf", fmt.Sprintf("server_name: %s\nlisten: %s\njetstream {store_dir: data}\n%s\n",
		s.Name, s.Address, strings.Join(config, "\n")))
	s.Restart()
	return s
}

// URL is where clients connect.
func (s *Server) URL() string { return "nats://" + s.Address }

// Restart begins a new run, killing any that is still going, and waits until it
// accepts clients.
func (s *Server) Restart() {
	s.t.Helper()
	if s.Process != nil {
		s.Kill()
	}
	cmd := s.Node.command(s.t, s.program(), "-c", s.config)
	cmd.Dir = filepath.Dir(s.config)
	s.Process = Start(s.t, "nats-server "+s.Name, cmd)
	s.AwaitLine("that it listens", func(line string) bool { return strings.Contains(line, "Listening for client connections") })
}

// Stop shuts the server down cleanly. It sends SIGINT, because NATS 2.10 exits with 1 after SIGTERM.
func (s *Server) Stop() {
	s.t.Helper()
	s.stopBy(os.Interrupt)
}

func (s *Server) program() string {
	s.t.Helper()
	if s.version == "" {
		return natsServer(s.t)
	}
	return natsServerOfVersion(s.t, s.version)
}

// A Cluster is the three servers of configs/cluster, moved to free ports.
type Cluster struct {
	Servers    []*Server
	HostConfig string // the path of its host.yaml, for --config

	t T
}

// StartCluster returns once the cluster can place a stream on all three servers.
// Lines of jetStream override the servers' JetStream settings.
func StartCluster(t T, jetStream ...string) *Cluster {
	t.Helper()
	return startCluster(t, func(string) *Node { return nil }, jetStream)
}

// StartCluster is harness.StartCluster with each server on a new node of the same name.
func (n *Network) StartCluster() *Cluster {
	n.t.Helper()
	return startCluster(n.t, n.AddNode, nil)
}

func startCluster(t T, nodeFor func(server string) *Node, jetStream []string) *Cluster {
	t.Helper()
	Require(t, need(t))
	dir := t.TempDir()
	c := &Cluster{t: t, HostConfig: filepath.Join(dir, "host.yaml")}
	var moves []string
	for i := 1; i <= 3; i++ {
		s := &Server{t: t, Name: fmt.Sprint("n", i), version: suiteVersion}
		s.Node = nodeFor(s.Name)
		s.Address = s.Node.freeAddress(t)
		s.config = filepath.Join(dir, s.Name+".conf")
		c.Servers = append(c.Servers, s)
		moves = append(moves, fmt.Sprint("127.0.0.1:422", i), s.Address, fmt.Sprint("127.0.0.1:622", i), s.Node.freeAddress(t))
	}
	for _, name := range []string{"jetstream.conf", "routes.conf", "n1.conf", "n2.conf", "n3.conf", "host.yaml"} {
		text, err := os.ReadFile(filepath.Join(Root(t), "configs", "cluster", name))
		Must(t, "read the cluster's config", err)
		moved := strings.NewReplacer(moves...).Replace(string(text))
		if name == "jetstream.conf" {
			moved += strings.Join(jetStream, "\n") + "\n"
		}
		Must(t, "write the cluster's config", os.WriteFile(filepath.Join(dir, name), []byte(moved), 0o600))
	}
	for _, s := range c.Servers {
		s.Restart()
	}

	client := Connect(t, c.URL())
	defer client.NC.Close()
	client.CreateStream(jetstream.StreamConfig{Name: "PROBE", Replicas: len(c.Servers), Storage: jetstream.MemoryStorage})
	client.DeleteStream("PROBE")
	return c
}

// URL lists all the servers.
func (c *Cluster) URL() string {
	urls := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		urls[i] = s.URL()
	}
	return strings.Join(urls, ",")
}

// Leader waits until a running server leads the stream, and returns it.
func (c *Cluster) Leader(stream string) (leader *Server) {
	c.t.Helper()
	client := Connect(c.t, c.URL())
	defer client.NC.Close()
	Eventually(c.t, func() error {
		name := client.Info(stream).Cluster.Leader
		i := slices.IndexFunc(c.Servers, func(s *Server) bool { return s.Name == name && s.Running() })
		if i < 0 {
			return fmt.Errorf("stream %s has no leader", stream)
		}
		leader = c.Servers[i]
		return nil
	})
	return leader
}
