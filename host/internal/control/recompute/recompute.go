// Package recompute stores requests to compute a pipeline's old windows again, and has the host that holds the pipeline carry
// them out. A request is a record of its own, so that it does not restart the pipeline.
package recompute

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/reread"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// Service serves the requests through one host.
type Service struct {
	host     *cluster.Host
	statuses *status.Collector
	table    store.Table
	wake     chan struct{}
}

// Start returns the Service of a host, which works until the host stops.
func Start(host *cluster.Host, statuses *status.Collector) *Service {
	s := &Service{host: host, statuses: statuses, table: host.Definitions.Table, wake: make(chan struct{}, 1)}
	host.Go("recompute", s.work)
	return s
}

// ErrNone says that the present generation of a pipeline has had no recompute.
var ErrNone = errors.New("no recompute has been asked for")

// Latest returns a pipeline's latest request.
func (s *Service) Latest(ctx context.Context, name string) (*stored.Recompute, error) {
	d, err := s.host.Definitions.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	r, _, err := s.read(ctx, name)
	if err == nil && r.Definition.Generation != d.Generation {
		err = fmt.Errorf("%w since %s was created or reset", ErrNone, name)
	}
	return r, err
}

func (s *Service) read(ctx context.Context, name string) (r *stored.Recompute, seq uint64, err error) {
	r = &stored.Recompute{}
	seq, err = s.table.Get(ctx, stored.RecomputePrefix+name, stored.RecomputeVersion, r)
	return r, seq, err
}

// Request asks for the windows that end after one time, and by another. If the same request is under way, it returns that.
func (s *Service) Request(ctx context.Context, name string, from, to time.Time) (*stored.Recompute, error) {
	report, err := s.statuses.One(ctx, name)
	if err != nil {
		return nil, err
	}
	d := report.Definition
	if err := s.check(ctx, report, to); err != nil {
		return nil, err
	}
	previous, seq, err := s.read(ctx, name)
	if err != nil {
		return nil, err
	}
	if !previous.Done && previous.Definition.Generation == d.Generation {
		if previous.From.Equal(from) && previous.To.Equal(to) && previous.Definition.Revision == d.Revision {
			return previous, nil
		}
		if from.After(previous.From) || to.Before(previous.To) {
			return nil, refusal.Errorf("%s is still being recomputed from %s to %s: wait for that, or ask for a time that includes it",
				name, humanize.Time(previous.From), humanize.Time(previous.To))
		}
	}
	sink, err := s.host.Broker.Info(ctx, report.Pipeline.Sink.Stream)
	if err != nil {
		return nil, fmt.Errorf("look up stream %s: %w", report.Pipeline.Sink.Stream, err)
	}
	r := stored.Recompute{
		Version: stored.RecomputeVersion, Number: max(uint64(time.Unix(0, sink.Now).UnixMilli()), previous.Number+1), Definition: *d,
		From: from, To: to, Through: sink.Now, SinkLast: sink.Last, By: access.Of(ctx).Name, Owner: stored.Owner{Identity: rand.Text()},
	}
	if err := (&reread.Recomputer{Host: s.host.Runs, Request: r}).CheckInput(ctx); fatal.As(err) != nil {
		return nil, refusal.Errorf("%s cannot be recomputed: %w", name, err)
	} else if err != nil {
		return nil, err
	}
	if _, err := s.table.Swap(ctx, stored.RecomputePrefix+name, seq, &r); errors.Is(err, jetstream.ErrConflict) {
		return nil, refusal.Errorf("another recompute of %s has just made progress or begun: ask again", name)
	} else if err != nil {
		return nil, store.WriteError("store the request", err)
	}
	wakeup.Send(s.wake)
	return &r, nil
}

func (s *Service) check(ctx context.Context, report *status.Report, to time.Time) error {
	d, p, x := report.Definition, report.Pipeline, report.Status.Time
	if _, older := s.host.Hosts(); len(older) > 0 {
		return refusal.Errorf("host %s is of an older release, whose pipelines would count recomputed results twice: upgrade it", older[0])
	}
	if err := s.host.Definitions.CheckNotResharding(ctx, d, "recompute"); err != nil {
		return err
	}
	if x != nil && x.Finished {
		return nil
	}
	if x == nil || x.Watermark.IsZero() {
		return refusal.Errorf("%s is not known to have closed any window: `wasmark status %[1]s` says why", d.Name)
	}
	// A window that is still open would get results with lower revisions, which would not replace the recomputed one.
	closed := x.Watermark.Add(-p.Late.Allowed)
	if p.Window.Type == spec.Session {
		closed = closed.Add(-1)
	}
	if to.After(closed) {
		return refusal.Errorf("the windows of %s that end after %s are still open: choose a --to no later than that",
			d.Name, humanize.Time(closed))
	}
	return nil
}
