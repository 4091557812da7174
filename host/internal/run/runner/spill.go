package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/window"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/hostmemory"
	"github.com/wasmark/wasmark/host/internal/run/statedisk"
)

// Disk holds the state of one execution that does not fit into memory.
type Disk interface {
	window.Disk
	// Err returns the error that has made the disk useless, or nil. After one that wraps [statedisk.ErrLost], the run recovers
	// from its checkpoint with a new Disk.
	Err() error
	Close()
}

// NewDisk returns an empty Disk. See [statedisk.Store.NewDisk].
type NewDisk func(ctx context.Context, waiting func(cause error) error) Disk

const diskRemedy = "make room on that disk or mend it, and the pipeline goes on by itself; " +
	"or start the host with another --state-dir, or raise `limits.state_memory` and --max-memory until the state fits into memory"

// StateMemory keeps an engine's state within limits.state_memory, and within its share of the host's memory. A nil StateMemory
// leaves all state in memory.
type StateMemory struct {
	disk    Disk
	account *hostmemory.Account
	most    int64 // limits.state_memory
	limit   int64 // what the engine has been told
}

// OpenStateMemory returns the StateMemory for an engine that may keep so many bytes in memory. waiting is as for [NewDisk].
func (h *Host) OpenStateMemory(ctx context.Context, most int64, waiting func(cause error) error) *StateMemory {
	if h.NewDisk == nil {
		return nil
	}
	return &StateMemory{disk: h.NewDisk(ctx, waiting), account: h.Memory.Open(), most: most}
}

// Close frees the disk and the share of memory.
func (m *StateMemory) Close() {
	if m != nil {
		m.disk.Close()
		m.account.Close()
	}
}

// openStateMemory returns the StateMemory for an execution, and a function that frees it. A wait for the disk ends with ctx.
func (r *Runner) openStateMemory(ctx context.Context) (m *StateMemory, free func()) {
	// No result depends on the limit, so a recovery under an older spec takes it from the new one.
	m = r.host.OpenStateMemory(ctx, r.desired.spec.Limits.StateMemory, func(cause error) error {
		if ctx.Err() == nil {
			r.noteDisk("write state to disk", cause)
		}
		return nil
	})
	return m, func() {
		if m != nil && errors.Is(m.disk.Err(), statedisk.ErrLost) {
			r.lostDisk.cause = m.disk.Err()
		}
		m.Close()
	}
}

// noteDisk shows in the status that a step waits for the disk or, if cause is nil, that it no longer does.
func (r *Runner) noteDisk(step string, cause error) {
	remedy := ""
	if cause != nil {
		remedy = diskRemedy
	}
	r.observer.update(func(s *Status) { s.Remedy = remedy })
	r.retrier.Note(step, cause)
}

// Configure gives a new engine the disk and its first limit.
func (m *StateMemory) Configure(o *engine.Options) {
	if m != nil {
		m.limit = min(m.most, m.account.Share())
		o.Disk, o.StateMemory = m.disk, m.limit
	}
}

// Keep tells the engine if its share has changed, and the host how much the engine holds. Call it between steps.
func (m *StateMemory) Keep(e *engine.Engine) (err error) {
	if m == nil {
		return nil
	}
	if limit := min(m.most, m.account.Share()); limit != m.limit {
		m.limit, err = limit, e.LimitMemory(limit)
	}
	m.account.Report(e.MemoryBytes())
	return err
}

// check returns a fatal error if the state that cannot spill is about to take all the host's memory.
func (m *StateMemory) check(e *engine.Engine) error {
	if m == nil || e.MemoryBytes() <= m.account.Ceiling() {
		return nil
	}
	return &fatal.Error{
		Cause: fmt.Sprintf("%s of the state cannot go to disk, which is more than this host's --max-memory has room for: "+
			"each partition of the watermark stays in memory, and so does a little for each time at which windows are open",
			humanize.RoundedSize(e.MemoryBytes())),
		Remedy: "raise --max-memory, or use fewer partitions or longer windows; " +
			"if windows are not closing, `wasmark status NAME` says what holds the watermark back",
	}
}

// exceeded returns a channel that asks an idle execution to call Keep.
func (m *StateMemory) exceeded() <-chan struct{} {
	if m == nil {
		return nil
	}
	return m.account.Exceeded()
}

// lostDisk records that an execution has failed because its state on disk was discarded.
type lostDisk struct {
	cause  error
	pauses *retry.Backoff
}

// pauseAfterLostDisk comes before the recovery that follows a lost disk. The pauses grow, because a disk that fails every read
// would otherwise keep the run restoring its checkpoint.
func (r *Runner) pauseAfterLostDisk(ctx context.Context) error {
	const step = "recover from the checkpoint"
	lost := &r.lostDisk
	if lost.pauses == nil {
		lost.pauses = retry.NewBackoff(time.Second, time.Minute)
	}
	r.noteDisk(step, lost.cause)
	defer r.noteDisk(step, nil)
	lost.cause = nil
	return lost.pauses.Wait(ctx)
}
