package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// simStore is JetStream's storage as the simulation has it. package broker's
// tests hold the real thing to the same behaviour.
type simStore struct {
	mu      sync.Mutex
	streams map[string]*simStream
	grown   chan struct{}

	storage     int64 // the limit for all streams together, or 0
	hideStorage bool  // as a server does with its own limit

	lost []jetstream.Message // by streams that went back
}

type simStream struct {
	config  jetstream.Config
	created int64
	live    []jetstream.Message
	ever    []jetstream.Message // removed ones too
	ids     map[string]uint64   // their sequences
	refusal error               // of every write
	rewinds int                 // each ends the stream's consumers
	// describe, if set, changes what Info says.
	describe func(*jetstream.Info)
}

func newSimStore() *simStore {
	return &simStore{streams: map[string]*simStream{}, grown: make(chan struct{})}
}

func (s *simStore) with(name string, do func(*simStream) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[name] == nil {
		return jetstream.ErrNoStream
	}
	return do(s.streams[name])
}

func (s *simStore) create(c jetstream.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[c.Name] == nil {
		s.streams[c.Name] = &simStream{config: c, created: time.Now().UnixNano(), ids: map[string]uint64{}}
	}
}

func (s *simStore) ever(name string) (msgs []jetstream.Message) {
	s.alter(name, func(st *simStream) { msgs = slices.Clone(st.ever) })
	return msgs
}

func (s *simStore) remove(name string, gone func(jetstream.Message) bool) error {
	return s.with(name, func(st *simStream) error {
		st.live = slices.DeleteFunc(st.live, gone)
		return nil
	})
}

// backUp returns a function that takes a stream back to what it holds now.
func (s *simStore) backUp(name string) (restore func()) {
	var saved simStream
	s.alter(name, func(st *simStream) {
		saved = simStream{live: slices.Clone(st.live), ever: slices.Clone(st.ever), ids: maps.Clone(st.ids)}
	})
	return func() {
		s.alter(name, func(st *simStream) {
			s.lost = append(s.lost, st.ever[len(saved.ever):]...)
			st.live, st.ever, st.ids = saved.live, saved.ever, map[string]uint64{}
			maps.Copy(st.ids, saved.ids)
			st.rewinds++
			s.wake()
		})
	}
}

func (s *simStore) alter(name string, change func(*simStream)) {
	_ = s.with(name, func(st *simStream) error {
		change(st)
		return nil
	})
}

func (s *simStore) wake() {
	close(s.grown)
	s.grown = make(chan struct{})
}

func sizeOf(msgs []jetstream.Message) (bytes int64) {
	for _, m := range msgs {
		bytes += int64(m.Size())
	}
	return bytes
}

func (s *simStore) used() (bytes int64) {
	for _, st := range s.streams {
		bytes += sizeOf(st.live)
	}
	return bytes
}

func (st *simStream) last(filter string) (jetstream.Message, error) {
	for _, m := range slices.Backward(st.live) {
		if m.Subject == filter || strings.HasSuffix(filter, "*") && subject.Covers(filter, m.Subject) {
			return m, nil
		}
	}
	return jetstream.Message{}, jetstream.ErrNoMessage
}

func (st *simStream) first(match func(jetstream.Message) bool) (jetstream.Message, error) {
	if i := slices.IndexFunc(st.live, match); i >= 0 {
		return st.live[i], nil
	}
	return jetstream.Message{}, jetstream.ErrNoMessage
}

// append stores all of msgs or none. One that has a time keeps it.
func (s *simStore) append(name string, msgs ...jetstream.Message) (seq uint64, err error) {
	err = s.with(name, func(st *simStream) error {
		if st.refusal != nil {
			return st.refusal
		}
		if s.storage > 0 && s.used()+sizeOf(msgs) > s.storage {
			return errors.Join(jetstream.ErrRefused, jetstream.ErrStorageFull)
		}
		for _, m := range msgs {
			if last, _ := st.last(m.Subject); m.Swap && last.Seq != m.After {
				return jetstream.ErrConflict
			}
		}
		for _, m := range msgs {
			if first, repeated := st.ids[m.ID]; repeated && m.ID != "" {
				seq = max(seq, first)
				continue
			}
			st.ids[m.ID] = uint64(len(st.ever)) + 1
			if m.Rollup || st.config.PerSubject == 1 {
				st.live = slices.DeleteFunc(st.live, func(old jetstream.Message) bool { return old.Subject == m.Subject })
			}
			if m.Seq = uint64(len(st.ever)) + 1; m.Time == 0 {
				m.Time = time.Now().UnixNano()
			}
			st.live, st.ever, seq = append(st.live, m), append(st.ever, m), m.Seq
		}
		s.wake()
		return nil
	})
	return seq, err
}

// simLink is one host's way to the store. Every call is a step at which a fault can strike.
type simLink struct {
	*simStore
	step func(ctx context.Context, call func(stale bool) error) error
}

// through runs a call as a step. A call that the fault plan runs late must not touch its caller's variables.
func through[T any](ctx context.Context, l simLink, call func(stale bool) (T, error)) (T, error) {
	results := make(chan T, 1)
	err := l.step(ctx, func(stale bool) error {
		result, err := call(stale)
		results <- result
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return <-results, nil
}

func (l simLink) read(ctx context.Context, name string, find func(st *simStream, stale bool) (jetstream.Message, error)) (jetstream.Message, error) {
	return through(ctx, l, func(stale bool) (m jetstream.Message, err error) {
		err = l.with(name, func(st *simStream) error {
			m, err = find(st, stale)
			return err
		})
		return m, err
	})
}

func (l simLink) Info(ctx context.Context, name string) (jetstream.Info, error) {
	return through(ctx, l, func(bool) (info jetstream.Info, err error) {
		err = l.with(name, func(st *simStream) error {
			last := uint64(len(st.ever))
			info = jetstream.Info{
				Config: st.config, Retention: "limits", MaxSize: 1 << 20, CanAtomic: true, InSync: 1,
				Created: st.created, Now: time.Now().UnixNano(), First: last + 1, Last: last, Msgs: uint64(len(st.live)),
			}
			info.Replicas, info.Sparse = 1, st.config.Atomic
			if len(st.live) > 0 {
				info.First, info.Oldest = st.live[0].Seq, st.live[0].Time
			}
			if last > 0 {
				info.Newest = st.ever[last-1].Time
			}
			if l.storage > 0 {
				info.Bytes = uint64(sizeOf(st.live))
			}
			if st.describe != nil {
				st.describe(&info)
			}
			return nil
		})
		return info, err
	})
}

func (l simLink) Create(ctx context.Context, c jetstream.Config) error {
	return l.step(ctx, func(bool) error {
		l.create(c)
		return nil
	})
}

func (l simLink) Update(ctx context.Context, c jetstream.Config) error {
	return l.step(ctx, func(bool) error {
		return l.with(c.Name, func(st *simStream) error {
			st.config.Subjects, st.config.Atomic = subject.Disjoint(slices.Concat(st.config.Subjects, c.Subjects)), st.config.Atomic || c.Atomic
			return nil
		})
	})
}

// Last answers, when stale, as a deposed leader would: with the message before the newest.
func (l simLink) Last(ctx context.Context, name, subject string) (jetstream.Message, error) {
	return l.read(ctx, name, func(st *simStream, stale bool) (jetstream.Message, error) {
		m, err := st.last(subject)
		if err == nil && stale && !strings.Contains(subject, ".checkpoint.") {
			return (&simStream{live: st.ever[:m.Seq-1]}).last(subject)
		}
		return m, err
	})
}

func (l simLink) Next(ctx context.Context, name, filter string, from uint64) (jetstream.Message, error) {
	return l.read(ctx, name, func(st *simStream, _ bool) (jetstream.Message, error) {
		return st.first(func(m jetstream.Message) bool { return m.Seq >= from && subject.Covers(filter, m.Subject) })
	})
}

func (l simLink) Since(ctx context.Context, name string, t time.Time) (jetstream.StreamPosition, error) {
	m, err := l.read(ctx, name, func(st *simStream, _ bool) (jetstream.Message, error) {
		return st.first(func(m jetstream.Message) bool { return m.Time >= t.UnixNano() })
	})
	return jetstream.StreamPosition{Seq: m.Seq, Time: m.Time}, err
}

func (l simLink) Find(ctx context.Context, name, filter string, from uint64) (jetstream.StreamPosition, error) {
	m, err := l.Next(ctx, name, filter, from)
	return jetstream.StreamPosition{Seq: m.Seq, Time: m.Time}, err
}

func (l simLink) Usage(ctx context.Context, name string) (jetstream.Usage, error) {
	return through(ctx, l, func(bool) (usage jetstream.Usage, err error) {
		err = l.with(name, func(*simStream) error {
			usage.Used = l.used()
			if !l.hideStorage {
				usage.Limit = l.storage
			}
			return nil
		})
		return usage, err
	})
}

// Publish has a step in the middle too, so that a part of the messages can be stored.
func (l simLink) Publish(ctx context.Context, name string, msgs ...jetstream.Message) (seq uint64, err error) {
	for part := range slices.Chunk(msgs, max((len(msgs)+1)/2, 1)) {
		last, err := l.PublishAtomic(ctx, name, part)
		if err != nil {
			return 0, err
		}
		seq = max(seq, last)
	}
	return seq, nil
}

func (l simLink) PublishAtomic(ctx context.Context, name string, msgs []jetstream.Message) (uint64, error) {
	return through(ctx, l, func(bool) (uint64, error) {
		if len(msgs) > simBatchLimit {
			return 0, errors.Join(jetstream.ErrRefused, jetstream.ErrBatchTooLarge)
		}
		return l.append(name, msgs...)
	})
}

// simBatchLimit is far below the real one, so that steps are cut into several batches.
const simBatchLimit = 12

func (l simLink) Send(ctx context.Context, msgs []jetstream.Message) error {
	return l.step(ctx, func(bool) error {
		_, err := l.append(simSink, msgs...)
		return err
	})
}

func (l simLink) Purge(ctx context.Context, name, filter string, before uint64) error {
	return l.step(ctx, func(bool) error {
		return l.remove(name, func(m jetstream.Message) bool { return m.Seq < before && subject.Covers(filter, m.Subject) })
	})
}

func (l simLink) Consume(ctx context.Context, name string, filters []string, from uint64) (jetstream.Consumer, error) {
	return through(ctx, l, func(bool) (jetstream.Consumer, error) {
		feed := &simFeed{link: l, name: name, filters: filters, from: from}
		return feed, l.with(name, func(st *simStream) error {
			feed.rewinds = st.rewinds
			return nil
		})
	})
}

type simFeed struct {
	link    simLink
	name    string
	filters []string
	from    uint64
	rewinds int
}

func (f *simFeed) Read(ctx context.Context) ([]jetstream.Message, error) {
	for {
		var msgs []jetstream.Message
		var grown chan struct{}
		err := f.link.with(f.name, func(st *simStream) error {
			if st.rewinds != f.rewinds {
				return errors.New("the consumer is gone")
			}
			grown = f.link.grown
			for _, m := range st.live {
				if m.Seq >= f.from && len(msgs) < 5 && (len(f.filters) == 0 || len(subject.Uncovered(f.filters, []string{m.Subject})) == 0) {
					msgs, f.from = append(msgs, m), m.Seq+1
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(msgs) > 0 {
			return through(ctx, f.link, func(bool) ([]jetstream.Message, error) { return msgs, nil })
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *simFeed) Close() {}
