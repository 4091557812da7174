package engine

import (
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// FormerShard is the last state of a shard from before a resharding.
type FormerShard struct {
	Shard, Shards int
	Snapshot      []byte   // from SnapshotTime; empty if it has read nothing
	Positions     []uint64 // for each source, it has handled the records up to here
}

// TakeOver returns the snapshot of time from which the shard that o names goes on after a resharding. former lists the shards
// that owned its key groups, starting with the one that had read least. The caller loads their entries for those groups, and
// gives the engine the input from the least of their positions.
//
// The shards need not have stopped at the same place. The new one starts at the least watermark, and remembers how far each group
// had come. The counts of a former shard go to whichever new one has its first group, so their sum stays the same.
func TakeOver(p *spec.Pipeline, o Options, former []FormerShard) ([]byte, error) {
	o.Emit, o.Begin, o.Disk = func(*Output) error { return errDescribed }, nil, nil
	e := assemble(p, noPlugin{}, o)
	g := &e.groups
	g.resetAhead(len(e.sources))
	g.catchingUp, g.caughtUpAt, g.announce = true, watermark.None, true
	horizon := window.Horizon{Fired: window.Never, Expired: window.Never}
	var trackers []watermark.Saved
	for i, f := range former {
		from, err := f.describe(p, o)
		if err != nil {
			return nil, err
		}
		e.takeGroups(from, f.Positions)
		e.storesByKey = e.storesByKey || from.storesByKey
		horizon = window.Horizon{Fired: min(horizon.Fired, from.horizon.Fired), Expired: min(horizon.Expired, from.horizon.Expired)}
		switch shared := g.owned.Intersect(from.groups.owned); {
		case g.bySource:
			trackers = append(trackers, from.tracker.Save().Narrow(uint16(shared.First), uint16(shared.End)))
		case i == 0: // the others have read the same records and more, so reading on leads to their time
			trackers, g.ordinal, e.coverage.missing = append(trackers, from.tracker.Save()), from.groups.ordinal, from.coverage.missing
		}
	}
	tracker, err := watermark.Load(e.watermark, watermark.Combine(e.watermark, trackers))
	if err == nil {
		err = e.open(tracker, horizon)
	}
	if err != nil {
		return nil, fmt.Errorf("take over from the former shards: %w", err)
	}
	return e.SnapshotTime(nil)
}

func (f *FormerShard) describe(p *spec.Pipeline, o Options) (*Engine, error) {
	o.Shard, o.Shards = f.Shard, f.Shards
	if len(f.Snapshot) == 0 {
		return New(p, noPlugin{}, o)
	}
	return Describe(p, o, f.Snapshot)
}

// takeGroups notes how far a former shard had brought the key groups that are now this engine's. That shard may itself not have
// caught up with all of them.
func (e *Engine) takeGroups(from *Engine, positions []uint64) {
	g, theirs := &e.groups, &from.groups
	g.caughtUpAt, e.newest = max(g.caughtUpAt, from.tracker.Clock), max(e.newest, from.newest)
	if theirs.catchingUp {
		g.caughtUpAt = max(g.caughtUpAt, theirs.caughtUpAt)
	}
	if g.owned.Has(theirs.owned.First) {
		e.counts = e.counts.Plus(from.counts)
	}
	shared := g.owned.Intersect(theirs.owned)
	for group := shared.First; group < shared.End; group++ {
		p := &g.ahead[group]
		p.horizon, p.ordinal = from.horizon, theirs.ordinal
		copy(p.positions, positions)
		if theirs.ahead == nil {
			continue
		}
		earlier := &theirs.ahead[group]
		p.horizon = window.Horizon{Fired: max(p.horizon.Fired, earlier.horizon.Fired), Expired: max(p.horizon.Expired, earlier.horizon.Expired)}
		p.ordinal = max(p.ordinal, earlier.ordinal)
		for i := 0; theirs.catchingUp && i < len(p.positions); i++ {
			p.positions[i] = max(p.positions[i], earlier.positions[i])
		}
	}
}
