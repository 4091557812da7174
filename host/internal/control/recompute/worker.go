package recompute

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/reread"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// pollInterval is how often a host looks for requests that others have stored, and stores the progress of its own.
const pollInterval = 500 * time.Millisecond

// work starts the unfinished requests of the pipelines whose first shard this host holds.
func (s *Service) work() {
	ctx, stop := context.WithCancel(s.host.Context())
	var attempts sync.WaitGroup
	defer attempts.Wait()
	defer stop()
	var running sync.Map
	unfinished, slots := &unfinished{table: s.table, names: map[string]bool{}}, semaphore.NewWeighted(limit.Rereads)
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ticks:
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		if unfinished.catchUp(ctx) != nil {
			continue
		}
		for name := range unfinished.names {
			if _, busy := running.Load(name); busy || !s.holds(name) || !slots.TryAcquire(1) {
				continue
			}
			running.Store(name, true)
			attempts.Go(func() {
				defer slots.Release(1)
				defer running.Delete(name)
				s.host.Guard("recompute "+name, func() { s.attempt(ctx, name) })
			})
		}
	}
}

func (s *Service) holds(name string) bool {
	d := s.host.Definition(name)
	if d == nil {
		return false
	}
	r := s.host.Runner(d.Keys()[0])
	return r != nil && r.Epoch() > 0
}

// unfinished follows the control stream for the names of the pipelines whose request is not done.
type unfinished struct {
	table store.Table
	seen  jetstream.StreamPosition
	names map[string]bool
}

func (u *unfinished) catchUp(ctx context.Context) error {
	prefix := u.table.Subject(stored.RecomputePrefix)
	last, err := u.table.Broker.Last(ctx, u.table.Stream, prefix+"*")
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) || last.Position() == u.seen {
		return nil // without an answer, those that are known go on
	}
	if last.Seq <= u.seen.Seq { // the newest request has been removed, or the stream has gone back
		u.seen = jetstream.StreamPosition{}
		clear(u.names)
	}
	for u.seen.Seq < last.Seq {
		m, err := u.table.Broker.Next(ctx, u.table.Stream, prefix+"*", u.seen.Seq+1)
		if err != nil {
			return err
		}
		var r stored.Recompute
		name := strings.TrimPrefix(m.Subject, prefix)
		delete(u.names, name)
		if store.Decode(&m, stored.RecomputeVersion, &r) == nil && !r.Done {
			u.names[name] = true
		}
		u.seen = m.Position()
	}
	return nil
}

// ownedRequest is one attempt's right to change a request. Every change is a compare-and-set.
type ownedRequest struct {
	service *Service
	name    string

	mu      sync.Mutex
	request *stored.Recompute
	seq     uint64
}

// change fails with [fatal.ErrFenced] if the request has been taken over, replaced or removed.
func (o *ownedRequest) change(ctx context.Context, edit func(*stored.Recompute)) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit(o.request)
	seq, err := o.service.table.Swap(ctx, stored.RecomputePrefix+o.name, o.seq, o.request)
	if err == nil {
		o.seq = seq
		return nil
	}
	found, seq, readErr := o.service.read(ctx, o.name)
	if readErr == nil && found.Owner != o.request.Owner {
		return fatal.ErrFenced
	} else if readErr == nil {
		o.seq = seq // an earlier write was stored without an answer
	}
	return err
}

var errReset = errors.New("the pipeline has been reset or deleted")

// attempt takes a request over and carries it out. Unless it stores an outcome, the next attempt goes on.
func (s *Service) attempt(ctx context.Context, name string) {
	request, seq, err := s.read(ctx, name)
	if err != nil || seq == 0 || request.Done {
		return
	}
	log, owned := s.host.Log.With("pipeline", name), &ownedRequest{service: s, name: name, request: request, seq: seq}
	err = owned.change(ctx, func(r *stored.Recompute) {
		r.Owner.Epoch, r.Owner.Nonce, r.Owner.Host = r.Owner.Epoch+1, rand.Text(), s.host.ID
	})
	if err != nil {
		return
	}
	log.Info("recompute started", "from", request.From, "to", request.To, "attempt", request.Owner.Epoch)
	counts, err := s.run(ctx, owned)
	if ctx.Err() != nil || errors.Is(err, fatal.ErrFenced) || errors.Is(err, sinkwriter.ErrSinkWentBack) {
		return
	}
	failure := ""
	if err != nil {
		failure = err.Error()
	}
	if owned.change(ctx, func(r *stored.Recompute) { r.Counts, r.Done, r.Failure = counts, true, failure }) != nil {
		return
	}
	if err != nil {
		log.Error("recompute failed", "cause", failure)
	} else {
		log.Info("recompute done", "records", counts.Records, "results", counts.Results, "deleted", counts.Deleted, "left", counts.Left)
	}
	wakeup.Send(s.wake)
}

// run recomputes, and stores the progress meanwhile.
func (s *Service) run(ctx context.Context, owned *ownedRequest) (stored.RecomputeCounts, error) {
	ctx, abort := context.WithCancelCause(ctx)
	var latest atomic.Pointer[stored.RecomputeCounts]
	latest.Store(&stored.RecomputeCounts{})
	r := &reread.Recomputer{Host: s.host.Runs, Request: *owned.request, Retrier: &retry.Retrier{}}
	r.Progress = func(counts stored.RecomputeCounts) { latest.Store(&counts) }
	r.Confirm = func(ctx context.Context) error {
		if d := s.host.Definition(owned.name); d == nil || d.Generation != r.Request.Definition.Generation {
			abort(errReset)
		}
		return owned.change(ctx, func(request *stored.Recompute) { request.Counts, request.Waiting = *latest.Load(), r.Retrier.Reason() })
	}
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer abort(nil)
	reporting.Go(func() {
		for retry.Sleep(ctx, pollInterval) == nil {
			if err := r.Confirm(ctx); errors.Is(err, fatal.ErrFenced) {
				abort(err)
			}
		}
	})
	counts, err := r.Run(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return counts, err
}
