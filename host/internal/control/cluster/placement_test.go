package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const simLease = 6 * time.Second

// simCluster is hosts on a simulated broker, in simulated time. Its pipelines are paused, so they need no plugin.
type simCluster struct {
	t      *testing.T
	server *jetstreamtest.Server
	hosts  []*simHost
}

type simHost struct {
	*Host
	disconnected atomic.Bool
}

func simulate(t *testing.T, test func(t *testing.T, c *simCluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &simCluster{t: t, server: jetstreamtest.NewServer()}) })
}

func (c *simCluster) join(o Options) *simHost {
	c.t.Helper()
	h := &simHost{}
	o.Log, o.Prefix, o.Lease, o.CheckpointInterval = quiet, "W", simLease, time.Minute
	o.Broker = c.server.Client(func(_ context.Context, call func(stale bool) error) error {
		if h.disconnected.Load() {
			return jetstreamtest.ErrTimeout
		}
		return call(false)
	})
	var err error
	h.Host, err = Start(c.t.Context(), o)
	check(c.t, err)
	c.t.Cleanup(func() { check(c.t, h.Close()) })
	c.hosts = append(c.hosts, h)
	return h
}

func (c *simCluster) applyMany(n int) {
	c.t.Helper()
	for i := range n {
		applyPaused(c.t, c.hosts[0].Host, fmt.Sprint("p", i), 0)
	}
}

// advance lets simulated time pass.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// epochs returns the epoch of each of the host's runs, by key.
func (h *simHost) epochs() map[string]uint64 {
	epochs := map[string]uint64{}
	for key, run := range h.LocalRuns("") {
		epochs[key] = run.Runner.Epoch()
	}
	return epochs
}

// wantRuns checks how many runs a host has, and that the stored state of each names that run as its owner.
func (c *simCluster) wantRuns(h *simHost, n int) {
	c.t.Helper()
	epochs := h.epochs()
	if len(epochs) != n {
		c.t.Fatalf("%s runs %v, want %d runs", h.Name, epochs, n)
	}
	for key, epoch := range epochs {
		state, _, err := h.States.Read(c.t.Context(), key)
		if err != nil || state.Host != h.ID || state.Epoch != epoch {
			c.t.Errorf("%s runs %s in epoch %d, but its owner is %+v; %v", h.Name, key, epoch, state.Owner, err)
		}
	}
}

func (c *simCluster) hasLease(h *simHost) bool {
	table := h.States.Table
	_, err := c.server.Client(nil).Last(c.t.Context(), table.Stream, table.Subject(stored.LeasePrefix+h.ID))
	return err == nil
}

func TestAJoiningHostTakesItsShareAndALeavingOneHandsItOver(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		a := c.join(Options{Name: "a"})
		c.applyMany(6)
		before := a.epochs()
		b := c.join(Options{Name: "b"})
		advance(time.Second)
		c.wantRuns(a, 3)
		c.wantRuns(b, 3)
		for key, epoch := range a.epochs() {
			if epoch != before[key] {
				t.Errorf("%s stayed on its host, but was restarted", key)
			}
		}

		check(t, a.Close())
		advance(time.Second) // far less than a lease
		c.wantRuns(b, 6)
	})
}

func TestADeadHostsPipelinesMoveWhenItsLeaseEnds(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		a, b := c.join(Options{Name: "a"}), c.join(Options{Name: "b"})
		c.applyMany(4)
		advance(simLease)
		lost := b.epochs()

		b.disconnected.Store(true)
		advance(simLease / 2)
		c.wantRuns(a, 2)
		advance(simLease)
		c.wantRuns(a, 4)
		for key, epoch := range lost {
			if now := a.epochs()[key]; now <= epoch {
				t.Errorf("%s went from epoch %d to %d, which does not fence the dead host", key, epoch, now)
			}
		}
		if c.hasLease(b) {
			t.Error("the dead host's lease is still stored")
		}
		if !maps.Equal(b.epochs(), lost) {
			t.Errorf("the disconnected host went from the runs %v to %v", lost, b.epochs())
		}

		// It abandons its old runs, and gets a share again.
		b.disconnected.Store(false)
		advance(simLease)
		c.wantRuns(a, 2)
		c.wantRuns(b, 2)
	})
}

func TestAnOutageOfTheBrokerMovesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		a, b := c.join(Options{Name: "a"}), c.join(Options{Name: "b"})
		c.applyMany(4)
		advance(simLease)
		ofA, ofB := a.epochs(), b.epochs()

		a.disconnected.Store(true)
		b.disconnected.Store(true)
		advance(5 * simLease)
		a.disconnected.Store(false)
		advance(simLease / 4)
		b.disconnected.Store(false)
		advance(2 * simLease)
		if !maps.Equal(a.epochs(), ofA) || !maps.Equal(b.epochs(), ofB) {
			t.Errorf("the runs went from %v and %v to %v and %v", ofA, ofB, a.epochs(), b.epochs())
		}
	})
}

func TestTheShardsOfAPipelineSpreadOverTheHosts(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		a, b := c.join(Options{Name: "a"}), c.join(Options{Name: "b"})
		c.applyMany(4)
		applyPaused(t, a.Host, "sharded", 4)
		advance(time.Second)
		for _, h := range []*simHost{a, b} {
			c.wantRuns(h, 4)
			if shards := len(h.LocalRuns("sharded")); shards != 2 {
				t.Errorf("%s has %d of 4 shards", h.Name, shards)
			}
		}
	})
}

func TestAChangedDefinitionRestartsOnlyItsOwnRun(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		a := c.join(Options{Name: "a"})
		c.applyMany(2)
		before := a.epochs()
		check(t, a.Definitions.Edit(t.Context(), "p0", func(*stored.Definition) error { return nil }))
		advance(time.Second)
		c.wantRuns(a, 2)
		if after := a.epochs(); after["p0"] != before["p0"]+1 || after["p1"] != before["p1"] {
			t.Errorf("the epochs went from %v to %v", before, after)
		}
	})
}

func TestAPipelineWaitsForAHostWithItsLabels(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		west := c.join(Options{Name: "west", Labels: map[string]string{"zone": "west"}})
		c.applyMany(1)
		check(t, west.Definitions.Edit(t.Context(), "p0", func(d *stored.Definition) error {
			d.Placement = map[string]string{"zone": "east"}
			return nil
		}))
		advance(time.Second)
		c.wantRuns(west, 0)
		if p := west.Placements([]string{"p0"})[0][0]; p.Host != "" || !strings.Contains(p.Cause, "none has the labels") {
			t.Errorf("the placement is %+v", p)
		}

		east := c.join(Options{Name: "east", Labels: map[string]string{"zone": "east"}})
		advance(time.Second)
		c.wantRuns(east, 1)
	})
}

func TestAFullHostTakesAWaitingPipelineOnceAnotherIsDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, c *simCluster) {
		a := c.join(Options{Name: "a", Capacity: Capacity{MaxPipelines: 2}})
		c.applyMany(2)
		storePaused(t, a.Host, "waiting", 0)
		advance(simLease)
		c.wantRuns(a, 2)
		if p := a.Placements([]string{"waiting"})[0][0]; p.Host != "" || !strings.Contains(p.Cause, "--max-pipelines") {
			t.Errorf("the placement is %+v", p)
		}

		check(t, a.Definitions.Delete(t.Context(), "p0", nil))
		advance(time.Second)
		if keys := slices.Sorted(maps.Keys(a.epochs())); !slices.Equal(keys, []string{"p1", "waiting"}) {
			t.Errorf("the host runs %v", keys)
		}
	})
}

func TestAHostStopsWhenItsControlStreamIsCreatedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := jetstreamtest.NewServer()
		options := Options{Broker: server.Client(nil), Log: quiet, Name: "a", Prefix: "W", Lease: simLease}
		h, err := Start(t.Context(), options)
		check(t, err)
		advance(time.Second)
		server.Delete(h.States.Table.Stream)
		advance(time.Second)
		server.Create(OwnStreams("W", 1)[0])
		advance(simLease)
		if err := h.Close(); err == nil || !strings.Contains(err.Error(), "deleted and created again") {
			t.Errorf("the host ended with %v", err)
		}
	})
}

// Hosts of other releases read these fields.
func TestTheFormatOfALease(t *testing.T) {
	k := &leaseKeeper{shared: &sharedState{leaving: true, outOfMemory: true}, options: Options{
		Name: "a", Embedded: true, Labels: map[string]string{"zone": "east"}, Capacity: Capacity{MaxPipelines: 3, MaxMemory: 4},
	}}
	want := fmt.Sprintf(`{"version":1,"name":"a","lasts_ns":5,"embedded":true,"labels":{"zone":"east"},"definitions":%d,"states":%d,`+
		`"leaving":true,"max_pipelines":3,"max_memory":4,"out_of_memory":true}`, stored.DefinitionVersion, stored.StateVersion)
	if got := strings.TrimSpace(string(k.leaseMessage(5).Data)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
