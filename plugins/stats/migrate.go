package main

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
)

// A fingerprint starts with the version of the accumulator's layout, which package aggregate describes.
const (
	releasedLayout = "stats1-"
	currentLayout  = "stats2-"
)

// fingerprint leaves out all that is not part of a key or an accumulator, such as the names of the entries.
func (p *plan) fingerprint() []byte {
	id := expr.NewID("plan", append([]expr.ID{p.keyID}, p.aggregateIDs...)...)
	return hex.AppendEncode([]byte(currentLayout), id[:])
}

// previousPlan is the plan that some accumulators were written under.
type previousPlan struct {
	plan
	config   []byte
	released bool
	entries  []int // for the released layout: the aggregate of each entry
	from     []int // for each aggregate of the new plan: its index in this one, or -1
}

// planOf returns the plan that a migration comes from. It keeps the last one, since all accumulators of a pipeline have the same.
func (s *stats) planOf(m *abi.Migration) (*previousPlan, error) {
	released := bytes.HasPrefix(m.Fingerprint, []byte(releasedLayout))
	if !released && !bytes.HasPrefix(m.Fingerprint, []byte(currentLayout)) {
		return nil, errors.New("the open windows were not written by this or an earlier version of builtin:stats")
	}
	if old := s.previous; old != nil && old.released == released && bytes.Equal(old.config, m.Config) {
		return old, nil
	}
	old := &previousPlan{config: bytes.Clone(m.Config), released: released}
	p, err := newPlanner(&old.plan, old.config, abi.SettingArrival)
	if err == nil {
		err = inTurn(p.setNames, p.setComputation)
	}
	if err != nil {
		return nil, errors.New("the config of the open windows cannot be read: " + err.Error())
	}
	if old.keyID != s.keyID {
		return nil, errors.New("the key has changed")
	}
	if released && slices.ContainsFunc(old.inEnvelope, func(c *column) bool { return c.path == sourceField }) {
		return nil, errors.New("$source was a field of the payload, which is now written `$source` in backticks")
	}
	for i := 0; released && i < len(p.selected); i++ {
		old.entries = append(old.entries, p.selected[i].indexes...)
	}
	for _, id := range s.aggregateIDs {
		old.from = append(old.from, slices.Index(old.aggregateIDs, id))
	}
	s.previous = old
	return old, nil
}

func (s *stats) migrate(dst []byte, m *abi.Migration) ([]byte, error) {
	old, err := s.planOf(m)
	if err != nil {
		return nil, err
	}
	defer old.aggregates.Reset()
	if old.released {
		err = old.aggregates.LoadReleased(m.Accumulator, old.entries)
	} else {
		err = old.aggregates.Load(m.Accumulator)
	}
	if err != nil {
		return nil, err
	}
	return old.aggregates.AppendRearranged(dst, old.from)
}

// diff appends a sentence for each way in which migrate would change what the open windows give.
func (s *stats) diff(dst []byte, m *abi.Migration) ([]byte, error) {
	old, err := s.planOf(m)
	if err != nil {
		return nil, err
	}
	isNew := func(index int) bool { return old.from[index] < 0 }
	var names []string
	for _, o := range s.outputs {
		if slices.ContainsFunc(o.indexes, isNew) {
			names = append(names, strconv.Quote(o.name))
		}
	}
	if len(names) > 0 {
		dst = abi.AppendFrame(dst, suggest.List(names, "and")+" will be null in the windows that are open now, "+
			"because an added aggregate has not seen their earlier events.")
	}
	if s.having != nil && slices.ContainsFunc(s.having.indexes, isNew) {
		dst = abi.AppendFrame(dst, "having reads an added aggregate, which is null in the windows that are open now, so they may give no result.")
	}
	return dst, nil
}
