package sinkwriter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Sinks holds a host's one Sink for each stream.
type Sinks struct {
	Broker jetstream.Broker
	// Lock, if set, keeps other hosts from editing a stream. A single server that gets two edits at once can stay subscribed to a
	// subject that the stream no longer lists. It then gets some messages twice, and refuses every batch that holds one.
	Lock  func(ctx context.Context, stream string) (unlock func(), err error)
	sinks sync.Map
}

// Get returns the Sink for a stream.
func (s *Sinks) Get(name string) *Sink {
	fresh := &Sink{
		broker: s.Broker, lock: s.Lock, name: name, infoLock: semaphore.NewWeighted(1),
		batchLimit: BatchMessages, serverLimit: mostBatchMessages,
	}
	sink, _ := s.sinks.LoadOrStore(name, fresh)
	return sink.(*Sink)
}

// Sink is a stream that the pipelines of one host write to. They share what is
// known about it, and their commits share batches.
type Sink struct {
	broker jetstream.Broker
	lock   func(context.Context, string) (func(), error)
	name   string

	infoLock *semaphore.Weighted // held while asking about or changing the stream, and guards the next five fields
	info     jetstream.Info
	infoAt   time.Time
	missedAt time.Time // when the stream was first found to be gone
	usage    jetstream.Usage
	usageAt  time.Time

	rewinds atomic.Uint64 // how often the stream has been found to have lost its newest messages
	// unreadable says that the host may not read the stream's messages, which the weaker guarantees can do without.
	unreadable atomic.Bool

	mu           sync.Mutex
	queue        []*request
	sending      bool
	batchLimit   int                      // the most messages in the next batch
	serverLimit  int                      // the most that the server may take, for all that is known
	newest       jetstream.StreamPosition // the furthest write of this host
	brokerTime   int64                    // the broker's clock in the last info
	brokerTimeAt time.Time                // when the host asked for that
}

// infoTTL is how long the stream's info is cached, and so how late a pipeline may notice that replicas have dropped out.
const infoTTL = 250 * time.Millisecond

// Prepare creates the stream if it is missing. If the host created it earlier, Prepare edits it to meet the requirements.
func (s *Sink) Prepare(ctx context.Context, required *Requirements) (jetstream.Info, error) {
	return s.check(ctx, required, time.Now().Add(-infoTTL), true)
}

// streamMark is a point in a stream's history.
type streamMark struct {
	created int64
	last    uint64
}

// ready checks that a write may go out now, and returns a mark that precedes it.
func (s *Sink) ready(ctx context.Context, required *Requirements, refresh bool) (streamMark, error) {
	since := time.Now()
	if !refresh {
		since = since.Add(-infoTTL)
	}
	info, err := s.check(ctx, required, since, false)
	if err == nil {
		err = required.Shortfall(&info)
	}
	if err == nil {
		err = s.checkStorage(ctx, &info)
	}
	return streamMark{info.Created, info.Last}, err
}

const (
	// A sink below this size cannot be what fills the storage.
	largeSink = 1 << 20
	usageTTL  = time.Second
)

// checkStorage keeps a sink that has no size limit from taking the last of the storage.
func (s *Sink) checkStorage(ctx context.Context, info *jetstream.Info) error {
	if info.Bytes < largeSink || info.MaxBytes > 0 {
		return nil
	}
	if err := s.lockInfo(ctx); err != nil {
		return err
	}
	defer s.infoLock.Release(1)
	if time.Since(s.usageAt) > usageTTL {
		usage, err := s.broker.Usage(ctx, s.name)
		if err != nil { // the limit is unknown, so let the write find out
			usage = jetstream.Usage{}
		}
		s.usage, s.usageAt = usage, time.Now()
	}
	if s.usage.Admits(int64(info.Bytes), 0) {
		return nil
	}
	return fmt.Errorf("JetStream's storage is nearly full, and the rest is kept for other pipelines: "+
		"give stream %s a limit, purge it, or add storage", s.name)
}

func (s *Sink) lockInfo(ctx context.Context) error {
	if err := s.infoLock.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	return nil
}

// refreshIfOlder refreshes the stream's info if that is older than age. It never changes the stream.
func (s *Sink) refreshIfOlder(ctx context.Context, age time.Duration) error {
	if err := s.lockInfo(ctx); err != nil {
		return err
	}
	defer s.infoLock.Release(1)
	if time.Since(s.infoAt) < age {
		return nil
	}
	return s.refresh(ctx)
}

// check makes sure that the stream meets the requirements, and edits it if the host owns it. It uses the cached info if
// that was fetched after since.
func (s *Sink) check(ctx context.Context, required *Requirements, since time.Time, create bool) (jetstream.Info, error) {
	if err := s.lockInfo(ctx); err != nil {
		return jetstream.Info{}, err
	}
	defer s.infoLock.Release(1)
	if _, edit := required.Edit(&s.info); edit != "" || !s.infoAt.After(since) {
		err := s.refresh(ctx)
		if errors.Is(err, jetstream.ErrNoStream) {
			if err := s.mayCreate(create); err != nil {
				return s.info, err
			}
			err = s.broker.Create(ctx, required.Config())
			if err != nil {
				return s.info, fmt.Errorf("create the stream: %w", err)
			}
			err = s.refresh(ctx)
		}
		if err != nil {
			return s.info, err
		}
	}
	if err := required.Refusal(&s.info); err != nil {
		return s.info, err
	}
	_, edit := required.Edit(&s.info)
	switch {
	case edit == "":
		return s.info, nil
	case !s.info.Ours:
		return s.info, fmt.Errorf("the host did not create the stream and leaves it as it is, but needs this change: %s", edit)
	}
	err := s.edit(ctx, required)
	return s.info, err
}

// edit makes the stream meet the requirements. It is called under infoLock.
func (s *Sink) edit(ctx context.Context, required *Requirements) error {
	if s.lock != nil {
		unlock, err := s.lock(ctx, s.name)
		if err != nil {
			return fmt.Errorf("wait for other hosts' edits: %w", err)
		}
		defer unlock()
		if err := s.refresh(ctx); err != nil {
			return err
		}
	}
	if config, edit := required.Edit(s.widenSubjects(ctx, required)); edit != "" {
		if err := s.broker.Update(ctx, config); err != nil {
			return fmt.Errorf("%s: %w", edit, err)
		}
	}
	return s.refresh(ctx)
}

// wildcardFrom is how many similar subjects a sink lists before a wildcard takes their place. A long list is slow, because
// at each change a server compares every subject of a stream with every other.
const wildcardFrom = 100

// widenSubjects gives the stream a wildcard wherever a required subject would join many similar ones. It returns the
// stream's info after that change.
func (s *Sink) widenSubjects(ctx context.Context, required *Requirements) *jetstream.Info {
	info := s.info
	for _, missing := range subject.Uncovered(info.Subjects, required.Subjects) {
		if wildcard := subject.Widen(missing, info.Subjects, wildcardFrom); wildcard != missing {
			wide := info.Config
			wide.Subjects = subject.Extend(wide.Subjects, []string{wildcard})
			if err := s.broker.Update(ctx, wide); err == nil { // it fails if another stream has a subject under the wildcard
				info.Config = wide
			}
		}
	}
	return &info
}

func (s *Sink) refresh(ctx context.Context) error {
	asked := time.Now()
	info, err := s.fetchInfo(ctx)
	s.infoAt = time.Time{}
	if err == nil {
		s.info, s.infoAt, s.missedAt = info, asked, time.Time{}
	}
	return err
}

// writeAnchor stores an empty message before a marker that is written without outputs. If that marker were the stream's
// oldest message, replacing it would move the stream's first sequence. To a reader, that looks like retention removing
// messages that it has not read. No anchor is needed if an older message is sure to stay.
func (s *Sink) writeAnchor(ctx context.Context, required *Requirements) error {
	if required.Guarantee != spec.ExactlyOnce {
		return nil
	}
	info, err := s.check(ctx, required, time.Now().Add(-infoTTL), false)
	if err == nil && (info.Msgs == 0 || info.MaxAge > 0 || info.MaxMsgs > 0 || info.MaxBytes > 0) {
		_, err = s.broker.Publish(ctx, s.name, jetstream.Message{Subject: jetstream.Private(s.name, "anchor")})
	}
	return err
}

// evictedSince reports whether the stream has removed anything that it stored after a mark.
func (s *Sink) evictedSince(ctx context.Context, m streamMark) (bool, error) {
	info, err := s.broker.Info(ctx, s.name)
	return info.Is(m.created) && info.First > m.last+1, err
}

// recreateAfter gives someone who has deleted a stream the time to create it again with their own settings.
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
