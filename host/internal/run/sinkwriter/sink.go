package sinkwriter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Sinks holds a host's one Sink for each stream.
type Sinks struct {
	Broker jetstream.Broker
	sinks  sync.Map
}

// Get returns the Sink for a stream.
func (s *Sinks) Get(name string) *Sink {
	sink, _ := s.sinks.LoadOrStore(name, &Sink{broker: s.Broker, name: name, turn: make(chan struct{}, 1), batchLimit: BatchMessages})
	return sink.(*Sink)
}

// Sink is a stream that the pipelines of one host write to. They share what is
// known about it, and their commits share batches.
type Sink struct {
	broker jetstream.Broker
	name   string

	turn     chan struct{} // held while asking about or changing the stream
	info     jetstream.Info
	infoAt   time.Time
	missedAt time.Time // when the stream was first found to be gone
	usage    jetstream.Usage
	usageAt  time.Time

	rewinds atomic.Uint64 // how often the stream has been found to have gone back
	// unreadable says that the host may not read the stream's messages, which the weaker guarantees can do without.
	unreadable atomic.Bool

	mu           sync.Mutex
	queue        []*request
	sending      bool
	batchLimit   int                      // messages, lowered if the server takes fewer than the default
	newest       jetstream.StreamPosition // the furthest write of this host's
	brokerTime   int64
	brokerTimeAt time.Time
}

// infoLife is how long a look at the stream stands, and so how late a pipeline
// may notice that replicas have dropped out.
const infoLife = 250 * time.Millisecond

// Prepare creates the stream, or makes one that the host created fit for need.
func (s *Sink) Prepare(ctx context.Context, need *Requirements) (jetstream.Info, error) {
	return s.check(ctx, need, time.Now().Add(-infoLife), true)
}

// mark is a point in a stream's life.
type mark struct {
	created int64
	last    uint64
}

// ready checks that a write may go out now, and returns a mark that precedes it.
func (s *Sink) ready(ctx context.Context, need *Requirements, afresh bool) (mark, error) {
	since := time.Now()
	if !afresh {
		since = since.Add(-infoLife)
	}
	info, err := s.check(ctx, need, since, false)
	if err == nil {
		err = need.Shortfall(&info)
	}
	if err == nil {
		err = s.checkStorage(ctx, &info)
	}
	return mark{info.Created, info.Last}, err
}

const (
	// A sink below this size cannot be what fills the storage.
	largeSink = 1 << 20
	usageLife = time.Second
)

// checkStorage keeps a sink that has no size limit from taking the last of the storage.
func (s *Sink) checkStorage(ctx context.Context, info *jetstream.Info) error {
	if info.Bytes < largeSink || info.MaxBytes > 0 {
		return nil
	}
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	if time.Since(s.usageAt) > usageLife {
		usage, err := s.broker.Usage(ctx, s.name)
		if err != nil { // then the limit is not known, and the write itself will tell
			usage = jetstream.Usage{}
		}
		s.usage, s.usageAt = usage, time.Now()
	}
	if s.usage.Admits(int64(info.Bytes), 0) {
		return nil
	}
	return fmt.Errorf("JetStream's storage is nearly full, and the rest is kept for other pipelines: give stream %s a limit, purge it, or add storage", s.name)
}

func (s *Sink) takeTurn(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Sink) endTurn() { <-s.turn }

// look refreshes what is known of the stream if that is older than age, and changes nothing.
func (s *Sink) look(ctx context.Context, age time.Duration) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	if time.Since(s.infoAt) < age {
		return nil
	}
	return s.refresh(ctx)
}

// check looks at the stream, unless that was done after since.
func (s *Sink) check(ctx context.Context, need *Requirements, since time.Time, create bool) (jetstream.Info, error) {
	if err := s.takeTurn(ctx); err != nil {
		return jetstream.Info{}, err
	}
	defer s.endTurn()
	if _, edit := need.Edit(&s.info); edit != "" || !s.infoAt.After(since) {
		err := s.refresh(ctx)
		if errors.Is(err, jetstream.ErrNoStream) {
			if err := s.mayCreate(create); err != nil {
				return s.info, err
			}
			if err = s.broker.Create(ctx, need.Config()); err != nil {
				return s.info, fmt.Errorf("create the stream: %w", err)
			}
			err = s.refresh(ctx)
		}
		if err != nil {
			return s.info, err
		}
	}
	if err := need.Refusal(&s.info); err != nil {
		return s.info, err
	}
	_, edit := need.Edit(&s.info)
	switch {
	case edit == "":
		return s.info, nil
	case !s.info.Ours:
		return s.info, fmt.Errorf("the host did not create the stream and leaves it as it is, but needs this change: %s", edit)
	}
	if config, edit := need.Edit(s.fold(ctx, need)); edit != "" {
		if err := s.broker.Update(ctx, config); err != nil {
			return s.info, fmt.Errorf("%s: %w", edit, err)
		}
	}
	err := s.refresh(ctx)
	return s.info, err
}

// foldFrom is how many alike subjects a sink lists before a wildcard takes their
// place. At each change, a server compares every subject of a stream with every other.
const foldFrom = 100

// fold gives the stream a wildcard wherever need would add to many alike subjects, and returns it as it then is.
func (s *Sink) fold(ctx context.Context, need *Requirements) *jetstream.Info {
	info := s.info
	for _, missing := range subject.Uncovered(info.Subjects, need.Subjects) {
		if wildcard := subject.Fold(missing, info.Subjects, foldFrom); wildcard != missing {
			wide := info.Config
			wide.Subjects = subject.Extend(wide.Subjects, []string{wildcard})
			if s.broker.Update(ctx, wide) == nil { // another stream may have a subject under it
				info.Config = wide
			}
		}
	}
	return &info
}

func (s *Sink) refresh(ctx context.Context) error {
	asked := time.Now()
	info, err := s.lookAtHistory(ctx)
	s.infoAt = time.Time{}
	if err == nil {
		s.info, s.infoAt, s.missedAt = info, asked, time.Time{}
	}
	return err
}

// anchor precedes a marker that no output goes with. If that marker were the
// stream's oldest message, rolling it up would move the stream's first sequence,
// which to a reader looks like retention removing what it has not read. So a
// message that stays goes first, unless an older one is sure to.
func (s *Sink) anchor(ctx context.Context, need *Requirements) error {
	if need.Guarantee != spec.ExactlyOnce {
		return nil
	}
	info, err := s.check(ctx, need, time.Now().Add(-infoLife), false)
	if err == nil && (info.Msgs == 0 || info.MaxAge > 0 || info.MaxMsgs > 0 || info.MaxBytes > 0) {
		_, err = s.broker.Publish(ctx, s.name, jetstream.Message{Subject: jetstream.Private(s.name, "anchor")})
	}
	return err
}

// shedSince reports whether the stream has removed anything that it stored after a mark.
func (s *Sink) shedSince(ctx context.Context, m mark) (bool, error) {
	info, err := s.broker.Info(ctx, s.name)
	return info.Is(m.created) && info.First > m.last+1, err
}

// recreateAfter lets someone who deleted a stream to create it otherwise go first.
const recreateAfter = 5 * time.Second

// mayCreate says why a missing stream is not to be created now, or nil.
func (s *Sink) mayCreate(starting bool) error {
	if s.missedAt.IsZero() {
		s.missedAt = time.Now()
	}
	switch {
	case starting, s.info.Ours && time.Since(s.missedAt) > recreateAfter:
		return nil
	case s.info.Ours:
		return fmt.Errorf("stream %s has been deleted; the host creates it again in %s, unless someone else does", s.name, recreateAfter)
	}
	return fmt.Errorf("stream %s has been deleted, and the pipeline goes on when it is created again", s.name)
}
