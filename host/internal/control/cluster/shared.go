package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// sharedState is what the parts of a host have in common. One lock covers all of it, because a decision to start or stop a
// run must see the view and the slots at the same moment. A method that does not take the lock is called under it.
type sharedState struct {
	hostCtx      context.Context // ends when the host stops
	changed      chan struct{}   // wakes the placement
	heartbeatNow chan struct{}   // asks for a heartbeat ahead of time

	mu    sync.Mutex
	view  view
	slots map[string]*slot // by key; only the supervisor adds and removes them

	leaving       bool   // set by Close
	storageFull   bool   // set by the leaseKeeper: the latest heartbeat was refused because the storage is full
	outOfMemory   bool   // set by the memoryWatch
	objectRewinds uint64 // counted by the objectWatch
	share         int    // see limitShare
}

func newSharedState(hostCtx context.Context, self identity) *sharedState {
	return &sharedState{
		hostCtx: hostCtx, changed: make(chan struct{}, 1), heartbeatNow: make(chan struct{}, 1),
		view: newView(self), slots: map[string]*slot{},
	}
}

// await waits until done returns true. It calls done under the lock, each time that the view or the slots change.
func (s *sharedState) await(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		ok, next := done(), s.view.next
		s.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.hostCtx.Done():
			return context.Cause(s.hostCtx)
		}
	}
}

// leave tells the other hosts and the supervisor that this host is handing its pipelines over.
func (s *sharedState) leave() {
	s.mu.Lock()
	s.leaving = true
	s.mu.Unlock()
	wakeup.Send(s.heartbeatNow)
	wakeup.Send(s.changed)
}

// candidates returns the hosts that are alive and staying, in order.
func (s *sharedState) candidates() (hosts []string) {
	for id, p := range s.view.peers {
		if s.view.alive(id) && !p.Leaving && (id != s.view.self.id || !s.leaving) {
			hosts = append(hosts, id)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// forgetDeleted drops a pipeline's units that are deleted and erased, and drops the pipeline with the last of them. A
// unit that still names a host is kept, because the next run of that key has to know which host to take it from.
func (s *sharedState) forgetDeleted(name string) {
	v := &s.view
	p := v.pipelines[name]
	if p == nil {
		return
	}
	p.keys = slices.DeleteFunc(p.keys, func(key string) bool {
		u := v.runs[key]
		// The run also counts as running while the view has not yet read its last state.
		running := s.slots[key] != nil || u.releasedEpoch > u.epoch
		erased := (u.def == nil || u.def.Deleted) && u.vacant() && !running
		if erased {
			delete(v.runs, key)
		}
		return erased
	})
	unreadable := p.def == nil && p.position.Seq != 0
	if len(p.keys) == 0 && !unreadable {
		delete(v.pipelines, name)
	}
}

// definitions returns the definition of every pipeline, in no order.
func (s *sharedState) definitions() []*stored.Definition {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]*stored.Definition, 0, len(s.view.pipelines))
	for _, p := range s.view.pipelines {
		if p.exists() {
			all = append(all, p.def)
		}
	}
	return all
}

// sortedDefinitions returns the definition of every pipeline, by name.
func (s *sharedState) sortedDefinitions() []*stored.Definition {
	all := s.definitions()
	slices.SortFunc(all, func(a, b *stored.Definition) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// parse parses a spec. If that is the pipeline's current spec, it returns the view's parsed copy, to save memory.
func (s *sharedState) parse(name, text string) (*spec.Pipeline, error) {
	d := &stored.Definition{Name: name, Spec: text}
	s.mu.Lock()
	if p := s.view.pipelines[name]; p.exists() && p.def.Spec == text {
		d = p.def
	}
	s.mu.Unlock()
	return d.Pipeline()
}
