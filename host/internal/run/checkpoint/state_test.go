package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// pipeline is pipeline p on a simulated broker. Its checkpoints are told apart by their number of outputs.
type pipeline struct {
	*jetstreamtest.Server
	t     *testing.T
	store Store
	// loseReplies is how many of the next requests take effect but get no reply.
	loseReplies int
	stateBytes  int // the size of the next checkpoints
	requests    int // counts the requests to the broker
}

// withPipeline runs a test on a pipeline whose first run has started at checkpoint 0.
func withPipeline(t *testing.T, test func(*pipeline, *StateHandle)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &pipeline{t: t, stateBytes: 100}
		p.Server = jetstreamtest.NewServer(
			jetstream.Config{Name: "CONTROL", PerSubject: 1},
			jetstream.Config{Name: "OBJECTS", PerSubject: 1},
		)
		b := p.Client(func(_ context.Context, call func(bool) error) error {
			p.requests++
			err := call(false)
			if p.loseReplies > 0 {
				p.loseReplies--
				return jetstreamtest.ErrTimeout
			}
			return err
		})
		p.store = Store{Table: store.Table{Broker: b, Stream: "CONTROL"}, Objects: store.Objects{Broker: b, Stream: "OBJECTS"}}
		h := p.acquire()
		p.must(h.Rebase(t.Context(), p.checkpoint(h, 0), Base{}))
		test(p, h)
	})
}

func (p *pipeline) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pipeline) acquire() *StateHandle {
	p.t.Helper()
	h, err := p.store.Acquire(p.t.Context(), "p", "host", "", &retry.Retrier{})
	p.must(err)
	return h
}

func (p *pipeline) checkpoint(h *StateHandle, outputs uint64) *stored.Checkpoint {
	c := &stored.Checkpoint{Identity: h.State().Identity, Generation: 1, Engine: make([]byte, p.stateBytes)}
	c.Outputs, c.Position.Cursors = outputs, []stored.Cursor{{Seq: outputs, Count: outputs}}
	rand.Read(c.Engine)
	return c
}

// save uploads and commits a checkpoint.
func (p *pipeline) save(h *StateHandle, outputs uint64) error {
	c := p.checkpoint(h, outputs)
	ref, err := h.Upload(p.t.Context(), c)
	if err != nil {
		return err
	}
	progress := stored.CommitProgress{OutputDigest: c.OutputDigest, ReplayPath: stored.ReplayPath{Position: c.Position}}
	return h.CommitCheckpoint(p.t.Context(), ref, progress)
}

// wantLoad starts a new run, and checks which checkpoint it loads and how many it skips as damaged.
func (p *pipeline) wantLoad(outputs uint64, damaged int) *StateHandle {
	p.t.Helper()
	h, skipped := p.acquire(), 0
	c, err := h.Load(p.t.Context(), func(error) { skipped++ })
	p.must(err)
	if c.Outputs != outputs || skipped != damaged {
		p.t.Errorf("loaded checkpoint %d after %d damaged ones, want %d after %d", c.Outputs, skipped, outputs, damaged)
	}
	return h
}

// wantStored checks which checkpoints the object stream holds, oldest first.
func (p *pipeline) wantStored(want ...uint64) {
	p.t.Helper()
	objects, err := p.store.Objects.List(p.t.Context(), objectPrefix("p"))
	p.must(err)
	var got []uint64
	for _, object := range objects {
		data, err := p.store.Objects.Get(p.t.Context(), object)
		p.must(err)
		c, err := stored.DecodeCheckpoint(data)
		p.must(err)
		got = append(got, c.Outputs)
	}
	if !slices.Equal(got, want) {
		p.t.Errorf("the stream holds checkpoints %v, want %v", got, want)
	}
}

func (p *pipeline) corrupt(ref stored.CheckpointRef) {
	p.Alter("OBJECTS", func(st *jetstreamtest.Stream) {
		i := slices.IndexFunc(st.Messages, func(m jetstream.Message) bool { return m.Seq == ref.First })
		st.Messages[i].Data[20] ^= 1
	})
}

func (p *pipeline) removeChunk(ref stored.CheckpointRef) {
	p.Remove("OBJECTS", func(m jetstream.Message) bool { return m.Seq == ref.First })
}

func TestACommitKeepsTwoCheckpointsAndSweepsTheRest(t *testing.T) {
	withPipeline(t, func(p *pipeline, h *StateHandle) {
		p.wantStored(0, 0)
		neighbour, err := p.store.Objects.Put(p.t.Context(), objectPrefix("p2")+".x", []byte("x"))
		p.must(err)
		_, err = h.Upload(p.t.Context(), p.checkpoint(h, 1)) // never committed, as after a crash
		p.must(err)
		h = p.wantLoad(0, 0)
		p.must(errors.Join(p.save(h, 2), p.save(h, 3)))
		p.wantStored(2, 3)
		p.wantLoad(3, 0)
		_, err = p.store.Objects.Get(p.t.Context(), neighbour)
		p.must(err)
	})
}

func TestLoadFallsBackOnTheOlderCheckpoint(t *testing.T) {
	for name, damage := range map[string]func(*pipeline, stored.CheckpointRef){
		"corrupt": (*pipeline).corrupt,
		"missing": (*pipeline).removeChunk,
	} {
		t.Run(name, func(t *testing.T) {
			withPipeline(t, func(p *pipeline, h *StateHandle) {
				p.must(errors.Join(p.save(h, 1), p.save(h, 2)))
				damage(p, h.State().Checkpoints[0])
				h = p.wantLoad(1, 1)

				// The good checkpoint, and not the damaged one, becomes the next fallback.
				p.must(p.save(h, 3))
				damage(p, h.State().Checkpoints[0])
				h = p.wantLoad(1, 1)

				damage(p, h.State().Checkpoints[0])
				_, err := p.acquire().Load(p.t.Context(), func(error) {})
				if e := fatal.As(err); e == nil || !strings.Contains(e.Cause, "no checkpoint can be read") {
					p.t.Errorf("with every checkpoint damaged, Load gives %v", err)
				}
			})
		})
	}
}

func TestLoadFindsCheckpointsThatTheStateDoesNotName(t *testing.T) {
	for stream, want := range map[string]uint64{"CONTROL": 3, "OBJECTS": 1} {
		t.Run(stream+" goes back", func(t *testing.T) {
			withPipeline(t, func(p *pipeline, h *StateHandle) {
				p.must(p.save(h, 1))
				restore := p.BackUp(stream)
				p.must(errors.Join(p.save(h, 2), p.save(h, 3)))
				restore()
				// Only a state that is older than its checkpoint cannot know what has been sent.
				if dirty := p.wantLoad(want, 2).State().Dirty; dirty != (stream == "CONTROL") {
					p.t.Errorf("dirty is %v", dirty)
				}
			})
		})
	}
}

func TestLoadDoesNotAdoptACheckpointOfOtherState(t *testing.T) {
	for _, change := range []func(*stored.Checkpoint){
		func(c *stored.Checkpoint) { c.Identity = "other" },
		func(c *stored.Checkpoint) { c.Generation++ },
	} {
		withPipeline(t, func(p *pipeline, h *StateHandle) {
			p.Remove("OBJECTS", func(jetstream.Message) bool { return true })
			c := p.checkpoint(h, 1)
			change(c)
			_, err := h.Upload(p.t.Context(), c)
			p.must(err)
			if _, err := h.Load(p.t.Context(), func(error) {}); fatal.As(err) == nil {
				p.t.Errorf("Load gives %v", err)
			}
		})
	}
}

func TestAReplacedRunCanChangeNothing(t *testing.T) {
	withPipeline(t, func(p *pipeline, old *StateHandle) {
		ctx, current := p.t.Context(), p.acquire()
		p.must(errors.Join(p.save(current, 1), p.save(current, 2)))
		_, loadErr := old.Load(ctx, func(err error) { p.t.Errorf("a swept checkpoint was taken for damaged: %v", err) })
		for call, err := range map[string]error{
			"Load":             loadErr,
			"Confirm":          old.Confirm(ctx),
			"MarkDirty":        old.MarkDirty(ctx, 9),
			"CommitCheckpoint": p.save(old, 9),
			"Rebase":           old.Rebase(ctx, p.checkpoint(old, 9), Base{}),
			"Erase":            old.Erase(ctx),
			"Release":          old.Release(ctx),
		} {
			if !errors.Is(err, fatal.ErrFenced) {
				p.t.Errorf("%s gives %v", call, err)
			}
		}
		p.must(current.Confirm(ctx))
		p.wantLoad(2, 0)
	})
}

func TestAnotherHostNeedsAReleaseOrTheNameOfTheOwner(t *testing.T) {
	withPipeline(t, func(p *pipeline, first *StateHandle) {
		ctx, retrier := p.t.Context(), &retry.Retrier{}
		if _, err := p.store.Acquire(ctx, "p", "second", "someone else", retrier); !errors.Is(err, fatal.ErrFenced) {
			p.t.Fatalf("taking it from the wrong host gives %v", err)
		}
		second, err := p.store.Acquire(ctx, "p", "second", "host", retrier)
		p.must(err)
		p.must(second.Release(ctx))
		if state := p.acquire().State(); state.Epoch != 3 || state.Identity != first.State().Identity {
			p.t.Errorf("the third run is %+v", state.Owner)
		}
	})
}

func TestAWriteWhoseReplyIsLostCountsOnce(t *testing.T) {
	withPipeline(t, func(p *pipeline, h *StateHandle) {
		before := len(p.History("CONTROL"))
		p.loseReplies = 1
		p.must(h.MarkDirty(p.t.Context(), 1))
		if writes := len(p.History("CONTROL")) - before; writes != 1 || !h.State().Dirty {
			p.t.Errorf("after %d writes the state is %+v", writes, h.State())
		}
		p.must(h.Confirm(p.t.Context()))
	})
}

func TestTheStateIsDirtyWhileOutputsMayBeAheadOfTheCheckpoint(t *testing.T) {
	withPipeline(t, func(p *pipeline, h *StateHandle) {
		wantDirtyAfter := func(checkpoint uint64, want bool) {
			p.must(p.save(h, checkpoint))
			if h.State().Dirty != want {
				p.t.Errorf("after checkpoint %d, dirty is %v", checkpoint, !want)
			}
		}
		p.must(h.MarkDirty(p.t.Context(), 5))
		wantDirtyAfter(4, true)
		h = p.acquire() // it cannot know how much was sent until it has claimed the marker
		wantDirtyAfter(5, true)
		p.must(h.Claimed(p.t.Context(), 6))
		wantDirtyAfter(6, false)
	})
}

func TestStepBackDropsCheckpointsThatAreAheadOfTheSink(t *testing.T) {
	withPipeline(t, func(p *pipeline, h *StateHandle) {
		p.must(errors.Join(p.save(h, 2), p.save(h, 4)))
		for _, sent := range []uint64{1, 3} {
			ok, err := h.StepBack(p.t.Context(), stored.CommitProgress{OutputDigest: stored.OutputDigest{Outputs: sent}})
			if err != nil || ok != (sent == 3) {
				p.t.Errorf("stepping back to %d outputs gives %v, %v", sent, ok, err)
			}
		}
		p.wantLoad(2, 0)
	})
}

func TestTheFallbackIsGivenUpWhenStorageIsShort(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		withPipeline(t, func(p *pipeline, h *StateHandle) {
			p.stateBytes = 600 << 10
			p.LimitStorage(1750<<10, hidden)
			p.must(errors.Join(p.save(h, 1), p.save(h, 2), p.save(h, 3)))
			p.wantStored(2, 3)

			p.stateBytes *= 2
			if err := p.save(h, 4); !errors.Is(err, ErrNoRoom) {
				p.t.Errorf("a checkpoint that cannot fit gives %v", err)
			}
			p.wantStored(3)
			p.wantLoad(3, 0)
		})
	}
}

func TestEraseRemovesTheCheckpointsAndKeepsTheEpoch(t *testing.T) {
	withPipeline(t, func(p *pipeline, h *StateHandle) {
		p.must(h.Erase(p.t.Context()))
		p.wantStored()
		if state := p.acquire().State(); state.Epoch != 2 || len(state.Checkpoints) > 0 {
			p.t.Errorf("the next run starts with %+v", state)
		}
	})
}
