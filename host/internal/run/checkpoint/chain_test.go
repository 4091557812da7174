package checkpoint

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/window"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const testGroups = 8

// smallSizes make a segment of about twenty entries, and a block of three.
var smallSizes = Sizes{Slice: 100, Tail: 100, Block: 60, Segment: 400, SmallSegments: 3}

// entries returns a list of n entries that expire at a time. Their keys are a prefix and a number.
func entries(prefix string, n int, expires int64, accumulatorBytes int) (list []byte) {
	for i := range n {
		e := window.Entry{Expires: expires, Group: uint16(i % testGroups), Key: fmt.Append(nil, prefix, i)}
		e.Accumulator = make([]byte, accumulatorBytes)
		rand.Read(e.Accumulator)
		list = e.Append(list)
	}
	return list
}

// byGroup returns the entries of a list for each key group, in their order.
func (p *pipeline) byGroup(list []byte) (groups [testGroups]string) {
	var e window.Entry
	for len(list) > 0 {
		rest, err := e.Decode(list)
		p.must(err)
		groups[e.Group], list = groups[e.Group]+string(list[:len(list)-len(rest)]), rest
	}
	return groups
}

// resume starts a new run with some sizes, and returns the chain of its checkpoint.
func (p *pipeline) resume(sizes Sizes) (*StateHandle, *Chain) {
	p.t.Helper()
	p.store.Sizes = sizes
	h := p.acquire()
	c, err := h.Load(p.t.Context(), func(error) {})
	p.must(err)
	return h, h.ContinueChain(c)
}

// extend stores and commits a checkpoint that adds a list of entries to a chain.
func (p *pipeline) extend(chain *Chain, outputs uint64, list []byte) (*stored.Checkpoint, error) {
	h, c := chain.handle, p.checkpoint(chain.handle, outputs)
	chain.Pending = append(chain.Pending, list...)
	ref, err := chain.Upload(p.t.Context(), c)
	if err != nil {
		return nil, err
	}
	return c, h.CommitCheckpoint(p.t.Context(), ref, stored.CommitProgress{OutputDigest: c.OutputDigest})
}

func (p *pipeline) mustExtend(chain *Chain, outputs uint64, list []byte) *stored.Checkpoint {
	p.t.Helper()
	c, err := p.extend(chain, outputs, list)
	p.must(err)
	return c
}

// leaveSegment uploads a segment that is never committed.
func (p *pipeline) leaveSegment(chain *Chain) error {
	chain.Pending = append(chain.Pending, entries("left", 30, 9, 1)...)
	return chain.Seal(p.t.Context(), &stored.Checkpoint{})
}

func (p *pipeline) readEntries(h *StateHandle, c *stored.Checkpoint, wanted func(uint16) bool) (all []byte, err error) {
	for list, err := range h.Entries(p.t.Context(), c, wanted) {
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return all, nil
}

// wantSegments checks that the object stream holds the segments of some checkpoints, and no others.
func (p *pipeline) wantSegments(checkpoints ...*stored.Checkpoint) {
	p.t.Helper()
	objects, err := p.store.Objects.List(p.t.Context(), segmentPrefix("p"))
	p.must(err)
	var got, want []string
	for _, object := range objects {
		got = append(got, object.Name)
	}
	for _, c := range checkpoints {
		for _, segment := range c.Segments {
			want = append(want, segment.Name)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if want = slices.Compact(want); !slices.Equal(got, want) {
		p.t.Errorf("the stream holds the segments\n%v, want\n%v", got, want)
	}
}

func (p *pipeline) storedBytes() (n int) {
	p.Alter("OBJECTS", func(st *jetstreamtest.Stream) {
		for _, m := range st.Messages {
			n += len(m.Data)
		}
	})
	return n
}

func TestEntriesComeBackInTheirOrderWithinEachGroup(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		h, chain := p.resume(smallSizes)
		lists := [][]byte{entries("a", 100, 9, 1), entries("a", 2, 9, 1), entries("huge", 1, 9, 3<<20), entries("b", 2, 9, 1)}
		for i, list := range lists {
			p.mustExtend(chain, uint64(i+1), list)
		}
		c, err := h.Load(p.t.Context(), func(error) {})
		p.must(err)
		got, err := p.readEntries(h, c, nil)
		p.must(err)
		want := p.byGroup(slices.Concat(lists...))
		if p.byGroup(got) != want || len(c.Segments) < 4 || !bytes.Equal(c.Tail, lists[3]) {
			p.t.Errorf("%d segments and a tail of %d bytes give other entries than were stored", len(c.Segments), len(c.Tail))
		}

		p.requests = 0
		got, err = p.readEntries(h, c, func(group uint16) bool { return group == 1 })
		p.must(err)
		if p.byGroup(got) != [testGroups]string{1: want[1]} || p.requests > 2*len(c.Segments) {
			p.t.Errorf("one group took %d requests for %d segments, and gave %q", p.requests, len(c.Segments), got)
		}
	})
}

func TestASmallStateCostsOneUploadOneWriteAndOnePurge(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		_, chain := p.resume(Sizes{})
		p.requests = 0
		p.mustExtend(chain, 1, entries("a", 10, 9, 1))
		if p.requests != 3 || chain.Pending != nil {
			p.t.Errorf("it took %d requests, and keeps %d bytes", p.requests, cap(chain.Pending))
		}
	})
}

func TestSegmentsAreRemovedOnceNoKeptManifestNamesThem(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		_, chain := p.resume(smallSizes)
		p.mustExtend(chain, 1, entries("lasting", 20, 9, 1))
		p.mustExtend(chain, 2, entries("brief", 20, 5, 1))
		before := p.mustExtend(chain, 3, entries("lasting", 20, 9, 1))
		chain.DropExpired(5)
		p.wantSegments(before, p.mustExtend(chain, 4, nil))
		expired := p.mustExtend(chain, 5, nil)
		if len(expired.Segments) != 2 {
			p.t.Errorf("%d segments have not expired", len(expired.Segments))
		}
		p.wantSegments(expired)

		_, chain = p.resume(smallSizes)
		chain.Restart(0)
		compacted := p.mustExtend(chain, 6, entries("lasting", 20, 9, 1))
		p.wantSegments(expired, compacted)
		p.mustExtend(chain, 7, nil)
		p.wantSegments(compacted)

		h := p.acquire()
		reset := p.checkpoint(h, 0)
		reset.Generation++
		p.must(h.Rebase(p.t.Context(), reset, Base{}))
		p.wantSegments()
	})
}

func TestCompactionIsDueWhenSegmentsAreOutdatedOrMany(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		_, chain := p.resume(smallSizes)
		list := entries("a", 6, 9, 1)
		p.mustExtend(chain, 1, list)
		if size := int64(len(list)); chain.WorthCompacting(size/2+1) || !chain.WorthCompacting(size/2-1) {
			p.t.Error("it is not due when half of the segments' bytes are outdated")
		}
		for !chain.WorthCompacting(math.MaxInt32) {
			p.mustExtend(chain, 2, list)
		}
		if len(chain.segments) != smallSizes.SmallSegments+2 {
			p.t.Errorf("it is due at %d small segments", len(chain.segments))
		}
	})
}

func TestARunRemovesWhatACrashedRunLeft(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		_, chain := p.resume(smallSizes)
		first := p.mustExtend(chain, 1, entries("a", 20, 9, 1))
		p.must(p.leaveSegment(chain))
		_, chain = p.resume(smallSizes)
		p.mustExtend(chain, 2, nil)
		p.wantSegments(first)

		// They go before the next run uploads its own, so that they cannot add up.
		for range 3 {
			_, chain = p.resume(smallSizes)
			p.must(p.leaveSegment(chain))
		}
		p.wantSegments(&stored.Checkpoint{Segments: chain.segments})
	})
}

func TestAReplacedRunRemovesNoSegment(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		_, old := p.resume(smallSizes)
		_, idle := p.resume(smallSizes)
		h, chain := p.resume(smallSizes)
		c := p.mustExtend(chain, 1, entries("a", 20, 9, 1))
		p.must(p.leaveSegment(chain))
		_, err := p.extend(old, 9, entries("b", 20, 9, 1))
		if _, idleErr := p.extend(idle, 9, nil); !errors.Is(err, fatal.ErrFenced) || !errors.Is(idleErr, fatal.ErrFenced) {
			p.t.Errorf("the replaced runs get %v and %v", err, idleErr)
		}
		p.must(old.handle.sweep(p.t.Context()))
		c.Segments = chain.segments
		_, err = p.readEntries(h, c, nil)
		p.must(err)
	})
}

// damageNewestSegment stores two checkpoints, and damages the segment that only the second has.
func (p *pipeline) damageNewestSegment() {
	_, chain := p.resume(smallSizes)
	p.mustExtend(chain, 1, entries("a", 20, 9, 1))
	segment := p.mustExtend(chain, 2, entries("b", 20, 9, 1)).Segments[1]
	p.Remove("OBJECTS", func(m jetstream.Message) bool { return m.Seq == segment.First+2 })
}

func TestADamagedSegmentLeadsToTheFallback(t *testing.T) {
	for name, meet := range map[string]func(*pipeline, *StateHandle, *stored.Checkpoint) error{
		"restore": func(p *pipeline, h *StateHandle, c *stored.Checkpoint) error {
			_, err := p.readEntries(h, c, nil)
			return err
		},
		"rebase": func(p *pipeline, h *StateHandle, c *stored.Checkpoint) error {
			return h.Rebase(p.t.Context(), c, Base{})
		},
	} {
		withPipeline(t, func(p *pipeline, _ *StateHandle) {
			p.damageNewestSegment()
			h := p.acquire()
			c, err := h.Load(p.t.Context(), func(error) {})
			p.must(err)
			if err := meet(p, h, c); !errors.Is(err, stored.ErrDamaged) {
				p.t.Fatalf("a %s gives %v", name, err)
			}
			var cause error
			c, err = h.Load(p.t.Context(), func(err error) { cause = err })
			p.must(err)
			if c.Outputs != 1 || !strings.Contains(fmt.Sprint(cause), "is damaged: chunk 3 of") {
				p.t.Errorf("after a %s, checkpoint %d is loaded because of: %v", name, c.Outputs, cause)
			}
		})
	}
}

func TestNoCheckpointIsCommittedOnSegmentsThatTheStreamHasLost(t *testing.T) {
	for _, added := range []int{1, 20} { // in the tail, and in a segment
		withPipeline(t, func(p *pipeline, _ *StateHandle) {
			_, chain := p.resume(smallSizes)
			p.mustExtend(chain, 1, entries("a", 20, 9, 1))
			restore := p.BackUp("OBJECTS")
			p.mustExtend(chain, 2, entries("b", 20, 9, 1))
			restore()
			if _, err := p.extend(chain, 3, entries("c", added, 9, 1)); !errors.Is(err, stored.ErrDamaged) || chain.HasSegments() {
				p.t.Errorf("adding %d entries gives %v", added, err)
			}
			p.wantLoad(1, 1)
		})
	}
}

func TestAnUploadThatDoesNotFitLeavesOnlyTheNewestCheckpoint(t *testing.T) {
	sizes := Sizes{Tail: 1 << 10, Block: 100 << 10, Segment: 300 << 10}
	for _, hidden := range []bool{false, true} {
		withPipeline(t, func(p *pipeline, _ *StateHandle) {
			_, chain := p.resume(sizes)
			p.LimitStorage(2<<20, hidden)
			kept := p.mustExtend(chain, 1, entries("a", 30, 9, 10<<10))
			if _, err := p.extend(chain, 2, entries("b", 200, 9, 10<<10)); !errors.Is(err, ErrNoRoom) {
				p.t.Errorf("a checkpoint that cannot fit gives %v", err)
			}
			p.wantStored(1)
			p.wantSegments(kept)

			// The limit is known by now, so a state that is expected to pass it is not even begun.
			before := len(p.History("OBJECTS"))
			chain.Restart(2 << 20)
			chain.Pending = entries("b", 30, 9, 10<<10)
			if err := chain.MakeRoom(p.t.Context()); !errors.Is(err, ErrNoRoom) || len(p.History("OBJECTS")) > before {
				p.t.Errorf("the first segment of a state that cannot fit gives %v", err)
			}
		})
	}
}

func TestRemoveFallbackFreesRoomAndKeepsTheNewestCheckpoint(t *testing.T) {
	for compacted, freed := range map[bool]int{false: reserveBytes, true: reserveBytes + 1000<<10} {
		withPipeline(t, func(p *pipeline, _ *StateHandle) {
			h, chain := p.resume(Sizes{})
			list := entries("a", 100, 9, 10<<10)
			p.mustExtend(chain, 1, list)
			if compacted {
				chain.Restart(0)
				chain.Pending = list
			}
			c, before := p.mustExtend(chain, 2, nil), p.storedBytes()
			p.must(p.store.RemoveFallback(p.t.Context(), "p"))
			got, err := p.readEntries(h, c, nil)
			if err != nil || len(got) != len(list) || before-p.storedBytes() < freed {
				p.t.Errorf("it frees %d bytes, and leaves %d bytes of entries: %v", before-p.storedBytes(), len(got), err)
			}
			p.wantLoad(2, 0)
		})
	}
}

func TestWriteEntriesLeavesNothingIfItsListsFail(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		h, _ := p.resume(smallSizes)
		c, failure := p.checkpoint(h, 1), errors.New("no more")
		err := h.WriteEntries(p.t.Context(), c, func(yield func([]byte, error) bool) {
			_ = yield(entries("a", 100, 9, 1), nil) && yield(nil, failure)
		})
		if !errors.Is(err, failure) || c.Segments != nil {
			p.t.Errorf("it gives %v, and %d segments", err, len(c.Segments))
		}
		p.wantSegments()
	})
}

func TestOnlyCheckpointsWithSegmentsWaitForASlot(t *testing.T) {
	withPipeline(t, func(p *pipeline, _ *StateHandle) {
		p.store.Slots = NewSlots()
		for range maxSlots {
			_, err := p.store.Slots.acquire(p.t.Context()) // by pipelines that are stuck
			p.must(err)
		}
		_, chain := p.resume(smallSizes)
		began := time.Now()
		p.mustExtend(chain, 1, entries("a", 2, 9, 1))
		small := time.Since(began)
		p.mustExtend(chain, 2, entries("a", 20, 9, 1))
		if large := time.Since(began); small != 0 || large != slotTimeout {
			p.t.Errorf("a small checkpoint waits %s, and a large one %s", small, large)
		}
	})
}
