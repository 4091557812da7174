package chaos

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const kills = "kills"

// kill ends busy hosts with kill -9 and starts them again. Now and then it
// strikes a second time, while the recovery is under way.
func (tr *trial) kill() {
	for tr.flow(); tr.going(); {
		victim := tr.busyHost()
		tr.loiter(400 * time.Millisecond)
		tr.hit(kills)
		tr.restart(victim)
		if tr.random.IntN(3) == 0 {
			tr.during(func() error {
				if len(victim.Logged("pipeline started")) == 0 {
					return errors.New("the host runs nothing")
				}
				return nil
			})
			tr.loiter(20 * time.Millisecond)
			tr.hit(kills)
			tr.restart(victim)
		}
	}
	tr.judge()
}

func TestKilledHosts(t *testing.T) {
	short := plan{5 * time.Second, hits{kills: 2, recoveries: 1}}
	trials(t, short, plan{20 * time.Second, hits{kills: 50, recoveries: 25}}, func(tr *trial) {
		server := harness.NATS(tr)
		tr.addHost("a", "--nats", server.URL())
		tr.addHost("b", "--nats", server.URL())
		tr.begin(server.URL(), 1)
		tr.kill()
	})
}

func TestKilledHostWithItsEmbeddedBroker(t *testing.T) {
	short := plan{5 * time.Second, hits{kills: 2, recoveries: 1, shared: 1}}
	trials(t, short, plan{20 * time.Second, hits{kills: 60, recoveries: 60, shared: 100}}, func(tr *trial) {
		tr.begin(tr.addHost("a").NATS, 1)
		tr.kill()
	})
}

func TestKilledStreamLeader(t *testing.T) {
	const failovers = "failovers with commits before and after"
	trials(t, plan{15 * time.Second, hits{failovers: 1}}, plan{40 * time.Second, hits{failovers: 6}}, func(tr *trial) {
		cluster := harness.StartCluster(tr)
		// The first lease outlasts an election, and the second does not.
		tr.addHost("a", "--nats", cluster.URL(), "--lease", "12s")
		tr.addHost("b", "--nats", cluster.URL())
		tr.begin(cluster.URL(), 3)
		tr.flow()
		for i := 0; tr.going() && (i == 0 || *long); i++ {
			tr.busyHost()
			leader := cluster.Leader([]string{"OUT", "IN", "WASMARK_CONTROL"}[i%3])
			tr.loiter(400 * time.Millisecond)
			leader.Kill()
			tr.awaitCommits()
			tr.hit(failovers)
			leader.Restart()
			tr.awaitReplicas()
		}
		tr.judge()
	})
}

var replicatedStreams = []string{"OUT", "IN", "WASMARK_CONTROL", "WASMARK_OBJECTS"}

// awaitReplicas waits until the cluster can lose another server.
func (tr *trial) awaitReplicas() {
	for _, name := range replicatedStreams {
		tr.during(func() error {
			for _, r := range tr.client.Info(name).Cluster.Replicas {
				if !r.Current {
					return fmt.Errorf("%s trails in stream %s", r.Name, name)
				}
			}
			return nil
		})
	}
}
