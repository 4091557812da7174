package chaos

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// harass causes a fault again and again on one of two hosts, which reaches the broker through a proxy.
func (tr *trial) harass(fault func(*harness.Host, *harness.Proxy)) {
	server := harness.NATS(tr)
	proxy := harness.StartProxy(tr, server.Address)
	victim := tr.addHost("a", "--nats", proxy.URL())
	tr.addHost("b", "--nats", server.URL())
	tr.begin(server.URL(), 1)
	for tr.flow(); tr.going(); {
		tr.during(func() error {
			for _, p := range pipelines {
				if tr.commitOf(p) == victim {
					return nil
				}
			}
			return errors.New("the host has been given no pipeline")
		})
		tr.loiter(400 * time.Millisecond)
		fault(victim, proxy)
	}
	tr.judge()
}

// A takeover needs a whole lease, which is five duplicate windows.
func TestHostPausedPastItsLeaseAndTheDuplicateWindow(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot pause a process by a signal")
	}
	const pauses = "pauses past a takeover"
	trials(t, plan{6 * time.Second, hits{pauses: 1, recoveries: 1}}, plan{30 * time.Second, hits{pauses: 10, recoveries: 10}}, func(tr *trial) {
		tr.harass(func(victim *harness.Host, _ *harness.Proxy) {
			victim.Pause()
			tr.awaitTakeover(victim)
			tr.hit(pauses)
			victim.Resume()
		})
	})
}

// The network keeps a host's commit until another host has taken over and sent
// the same results. Only the broker can refuse it then.
func TestCommitThatArrivesAfterATakeover(t *testing.T) {
	const stale = "stale commits"
	trials(t, plan{6 * time.Second, hits{stale: 1}}, plan{30 * time.Second, hits{stale: 8}}, func(tr *trial) {
		tr.harass(func(victim *harness.Host, proxy *harness.Proxy) {
			proxy.Hold()
			tr.awaitTakeover(victim)
			if bytes.Contains(proxy.Release(), []byte("Nats-Batch-Commit")) {
				tr.hit(stale)
			}
		})
	})
}

func TestCutConnection(t *testing.T) {
	const cuts, heldUp = "cuts", "steps that a cut held up"
	trials(t, plan{5 * time.Second, hits{cuts: 1, heldUp: 1}}, plan{30 * time.Second, hits{cuts: 12, heldUp: 6}}, func(tr *trial) {
		tr.harass(func(victim *harness.Host, proxy *harness.Proxy) {
			tr.hit(cuts)
			proxy.Cut()
			if tr.random.IntN(2) == 0 {
				tr.awaitTakeover(victim)
			}
			proxy.Heal()
		})
		tr.hits[heldUp] += len(tr.logged("pipeline waiting"))
	})
}
