package chaos

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A partitionTrial has three servers and two hosts, each on a node of its own.
type partitionTrial struct {
	*trial
	network *harness.Network
	cluster *harness.Cluster
}

const partitions = "partitions with commits before and after"

// partitionTrials repeats a fault while input flows. The fault returns once the pipelines have got past it, and
// then the network is healed.
func partitionTrials(t *testing.T, fault func(partitionTrial)) {
	if !harness.Isolate(t) {
		return
	}
	trials(t, plan{25 * time.Second, hits{partitions: 1}}, plan{60 * time.Second, hits{partitions: 3}}, func(tr *trial) {
		p := partitionTrial{trial: tr, network: harness.NewNetwork(tr)}
		p.cluster = p.network.StartCluster()
		for _, name := range []string{"a", "b"} {
			host := tr.newHost(name, "--nats", p.cluster.URL(), "--lease", "4s")
			host.Node = p.network.AddNode(name)
			tr.restart(host)
		}
		tr.begin(p.cluster.URL(), 3)
		tr.flow()
		for i := 0; tr.going() && (i == 0 || *long); i++ {
			tr.awaitCommits()
			tr.loiter(400 * time.Millisecond)
			fault(p)
			tr.hit(partitions)
			if !tr.going() {
				// The fault has stopped waiting. Pipelines that are only slow complete without the heal, and stalled ones do not.
				tr.awaitCompletion()
			}
			p.network.Heal()
			tr.awaitReplicas()
		}
		tr.judge()
	})
}

// serverOf returns the server that a host is connected to. Once the input has ended, any will do.
func (p partitionTrial) serverOf(host *harness.Host) *harness.Server {
	server := p.cluster.Servers[0]
	p.during(func() error {
		for _, server = range p.cluster.Servers {
			if p.network.Connected(host.Node, server.Address) {
				return nil
			}
		}
		return errors.New("the host is connected to no server")
	})
	return server
}

// setApart returns the node of a server that is about to lose its cluster, and the nodes of the other two.
// It moves the test's own client to one of those, so that input goes on.
func (p partitionTrial) setApart(server *harness.Server) (minority, majority []*harness.Node) {
	others := slices.DeleteFunc(slices.Clone(p.cluster.Servers), func(s *harness.Server) bool { return s == server })
	p.stopFlow()
	p.url = others[0].URL()
	p.client = harness.Connect(p, p.url)
	p.findSink()
	p.flow()
	return []*harness.Node{server.Node}, nodesOf(others)
}

func nodesOf(servers []*harness.Server) (nodes []*harness.Node) {
	for _, s := range servers {
		nodes = append(nodes, s.Node)
	}
	return nodes
}

func (p partitionTrial) hostNodes() []*harness.Node {
	return []*harness.Node{p.hosts["a"].Node, p.hosts["b"].Node}
}

// awaitMajority waits until no stream is led by a server that has lost its cluster, and every pipeline commits again.
func (p partitionTrial) awaitMajority(lost *harness.Server) {
	for _, name := range replicatedStreams {
		p.during(func() error {
			if leader := p.client.Info(name).Cluster.Leader; leader == "" || leader == lost.Name {
				return fmt.Errorf("stream %s has the leader %q", name, leader)
			}
			return nil
		})
	}
	p.awaitCommits()
}

// The host's connection stays up, and its server answers pings, so the host must find out by itself that it has to move.
func TestServerCutFromItsClusterButNotFromTheHosts(t *testing.T) {
	partitionTrials(t, func(p partitionTrial) {
		server := p.serverOf(p.busyHost())
		minority, majority := p.setApart(server)
		p.network.Cut(minority, majority)
		p.awaitMajority(server)
		for name, host := range p.hosts {
			p.during(func() error {
				if p.network.Connected(host.Node, server.Address) {
					return fmt.Errorf("host %s stays on server %s", name, server.Name)
				}
				return nil
			})
		}
		p.awaitCommits()
	})
}

func TestStreamLeaderCutFromEverything(t *testing.T) {
	skipUnlessLong(t)
	cuts := 0
	partitionTrials(t, func(p partitionTrial) {
		leader := p.cluster.Leader(replicatedStreams[cuts%len(replicatedStreams)])
		cuts++
		minority, majority := p.setApart(leader)
		p.network.Cut(minority, slices.Concat(majority, p.hostNodes()))
		p.awaitMajority(leader)
	})
}

func TestHostsCutFromEveryServer(t *testing.T) {
	skipUnlessLong(t)
	partitionTrials(t, func(p partitionTrial) {
		servers := nodesOf(p.cluster.Servers)
		first := p.busyHost()
		p.network.Cut([]*harness.Node{first.Node}, servers)
		p.awaitTakeover(first)

		// Now no host is left, until both have lost their leases.
		p.network.Cut(p.hostNodes(), servers)
		p.awaitInput(6000)
		p.network.Heal()
		p.awaitCommits()
	})
}

// A host whose commits are stored but never acknowledged cannot tell that from one whose commits are lost.
func TestOneWayCutBetweenAHostAndTheServers(t *testing.T) {
	skipUnlessLong(t)
	cuts := 0
	partitionTrials(t, func(p partitionTrial) {
		host := p.busyHost()
		senders, receivers := nodesOf(p.cluster.Servers), []*harness.Node{host.Node}
		if cuts%2 == 1 {
			senders, receivers = receivers, senders
		}
		cuts++
		p.network.Drop(senders, receivers)
		p.awaitTakeover(host)
	})
}

func TestOneWayCutBetweenTheSinksLeaderAndItsFollowers(t *testing.T) {
	skipUnlessLong(t)
	cuts := 0
	partitionTrials(t, func(p partitionTrial) {
		leader := p.cluster.Leader("OUT")
		receivers, senders := p.setApart(leader)
		if cuts%2 == 1 {
			senders, receivers = receivers, senders
		}
		cuts++
		p.network.Drop(senders, receivers)
		p.awaitMajority(leader)
	})
}
