package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// position says how far the store has read the control stream.
//
// A sequence alone is not enough. A stream that is restored from a backup, or loses its last writes, uses the same sequences
// for other messages. So the store continues only from a message that is still there with the same time.
//
// That may not be the last message read, because the stream keeps one message for each key, and a later write removes the
// earlier one. The store then goes back to an earlier message. Each key that it passes on the way back must appear again
// further on. If one does not, its write was lost rather than replaced, and the store reads the whole stream again.
//
// A read that stops before the end has skipped replaced messages without learning their keys. A restore could bring those
// back unnoticed, so such a read is repeated.
type position struct {
	recent  []readMessage // the last messages read, oldest first
	settled uint64        // the sequence up to which no read has to be repeated

	expected map[string]bool // keys that must come again before the end of the stream
	stale    map[string]bool // while the whole stream is read again: keys that have not appeared yet
}

type readMessage struct {
	jetstream.StreamPosition
	key string
}

// recentMessages is how far back the store can go without reading everything anew.
const recentMessages = 4096

func (p *position) seq() uint64 {
	if len(p.recent) == 0 {
		return 0
	}
	return p.recent[len(p.recent)-1].Seq
}

func (p *position) advance(m readMessage) {
	p.recent = append(p.recent[max(len(p.recent)+1-recentMessages, 0):], m)
	delete(p.expected, m.key)
	delete(p.stale, m.key)
}

// catchUp reads what has been stored since the last call. If ctx ends first, the read continues in the background, because a
// read that outlasts every request would otherwise never finish.
func (s *recordStore) catchUp(ctx context.Context) (edition uint64, err error) {
	done := make(chan error, 1)
	if s.catchingUp.Acquire(ctx, 1) == nil {
		go func() {
			defer s.catchingUp.Release(1)
			done <- fatal.Guard(func() error { return s.follow(s.ctx) })
		}()
	}
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		err = fmt.Errorf("read %s: %w", s.table.Stream, err)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.edition, err
}

func (s *recordStore) follow(ctx context.Context) error {
	if err := s.checkPosition(ctx); err != nil {
		return err
	}
	for {
		atEnd, err := s.readNew(ctx)
		if err != nil || !atEnd {
			return err
		}
		if len(s.position.expected) == 0 {
			break
		}
		s.restartRead()
	}
	for key := range s.position.stale {
		s.put(key, &record{})
	}
	s.position.stale, s.position.settled = nil, s.position.seq()
	return nil
}

func (s *recordStore) filter() string { return s.table.Subject(stored.LineagePrefix + ">") }

// checkPosition goes back, in steps that double, to a settled message that the stream still holds.
func (s *recordStore) checkPosition(ctx context.Context) error {
	p := &s.position
	if len(p.recent) == 0 {
		return nil
	}
	settled := sort.Search(len(p.recent), func(i int) bool { return p.recent[i].Seq > p.settled })
	for i, step := settled-1, 1; i >= 0; i, step = min(max(i-step, 0), i-1), 2*step {
		found, err := s.table.Broker.Find(ctx, s.table.Stream, s.filter(), p.recent[i].Seq)
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
		if found == p.recent[i].StreamPosition {
			for _, m := range p.recent[i+1:] {
				if p.expected == nil {
					p.expected = map[string]bool{}
				}
				p.expected[m.key] = true
			}
			p.recent, p.settled = slices.Clip(p.recent[:i+1]), found.Seq
			return nil
		}
	}
	s.restartRead()
	return nil
}

// restartRead goes back to the start of the stream. The records stay until it is known which of them are gone.
func (s *recordStore) restartRead() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.position = position{stale: make(map[string]bool, len(s.records))}
	for key := range s.records {
		s.position.stale[key] = true
	}
}

// Up to fewRecords records are read one by one, which costs the broker less than a consumer does.
const fewRecords = 32

// readNew reads at least all that was stored when it began. It reports whether it has also seen the end of the stream.
func (s *recordStore) readNew(ctx context.Context) (atEnd bool, err error) {
	atEnd, err = s.readFew(ctx)
	if atEnd || err != nil {
		return atEnd, err
	}
	if err := s.readMany(ctx); err != nil {
		return false, err
	}
	return s.readFew(ctx)
}

func (s *recordStore) readFew(ctx context.Context) (atEnd bool, err error) {
	for range fewRecords {
		m, err := s.table.Broker.Next(ctx, s.table.Stream, s.filter(), s.position.seq()+1)
		if errors.Is(err, jetstream.ErrNoMessage) {
			return true, nil
		}
		if err == nil {
			err = s.handleMessage(ctx, &m)
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

func (s *recordStore) readMany(ctx context.Context) error {
	newest, err := s.table.Broker.Last(ctx, s.table.Stream, s.filter())
	if err != nil {
		return err
	}
	consumer, err := s.table.Broker.Consume(ctx, s.table.Stream, []string{s.filter()}, s.position.seq()+1)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for s.position.seq() < newest.Seq {
		// The newest message never arrives if the stream has just been rewound.
		limited, cancel := context.WithTimeout(ctx, storeTimeout)
		messages, err := consumer.Read(limited)
		cancel()
		for i := 0; err == nil && i < len(messages); i++ {
			err = s.handleMessage(ctx, &messages[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *recordStore) handleMessage(ctx context.Context, m *jetstream.Message) error {
	read := readMessage{m.Position(), strings.TrimPrefix(m.Subject, s.table.Subject(""))}
	s.mu.RLock()
	held := s.get(read.key)
	s.mu.RUnlock()
	if held.position != read.StreamPosition || held.fault != "" {
		r, err := s.decode(ctx, m)
		if err != nil {
			return err
		}
		r.position = read.StreamPosition
		s.put(read.key, r)
	}
	s.position.advance(read)
	return nil
}

// decode returns an error only if trying again may help. Otherwise the record says why it cannot be read.
func (s *recordStore) decode(ctx context.Context, m *jetstream.Message) (*record, error) {
	var r stored.LineageRecord
	fault := store.Decode(m, stored.LineageVersion, &r)
	if fault == nil && r.Object != nil {
		data, err := s.objects.Get(ctx, *r.Object)
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return nil, err
		}
		fault = err
		if err == nil {
			fault = json.Unmarshal(data, &r.Import)
		}
	}
	if fault != nil {
		return &record{fault: "a stored record is left out: " + fault.Error()}, nil //nolint:nilerr // the record carries the error
	}
	return recordFromStored(&r), nil
}
