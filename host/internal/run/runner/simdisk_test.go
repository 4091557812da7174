package runner

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/window/windowtest"
	"github.com/wasmark/wasmark/host/internal/run/hostmemory"
	"github.com/wasmark/wasmark/host/internal/run/statedisk"
)

// simDisk is a Disk in memory that the simulation can take away.
type simDisk struct {
	windowtest.Disk
	err error
}

func (d *simDisk) Err() error { return d.err }
func (*simDisk) Close()       {}

// limitMemory gives a host disks, and its own limits.state_memory, which is mostly below the least that a spec may set. So one
// host restores what another has saved under a different limit. It is called under the lock.
func (sim *simCluster) limitMemory(h *simHost) {
	limit := []int64{1, 300, 1000, 1 << 30}[sim.random.IntN(4)]
	h.Memory = &hostmemory.Budget{}
	h.Parse = func(name, text string) (*spec.Pipeline, error) {
		p, err := parseOnce(name, text)
		if err != nil {
			return nil, err
		}
		limited := *p
		limited.Limits.StateMemory = limit
		return &limited, nil
	}
	h.NewDisk = func(context.Context, func(error) error) Disk {
		d := &simDisk{}
		d.Before = func() error {
			if sim.diskSteps.Add(1) == sim.loseDiskAt {
				d.err = fmt.Errorf("%w: the simulation has taken it away", statedisk.ErrLost)
			}
			return d.err
		}
		return d
	}
}

func TestALostDiskChangesNoResult(t *testing.T) {
	t.Parallel()
	lost := 0
	forSeeds(60, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		s.prepare = func(sim *simCluster) { sim.loseDiskAt = int64(1 + seed*7%150) }
		s.end, s.clockLag = 2*simEnd, time.Second
		sim := s.run(t, faultsForSomeSeeds(seed), nil)
		s.check(t, sim, label)
		if sim.diskSteps.Load() >= sim.loseDiskAt {
			lost++
		}
	})
	if lost == 0 {
		t.Error("no schedule used its disk for long enough to lose it")
	}
	t.Logf("%d schedules lost a disk", lost)
}
