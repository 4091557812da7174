package tables

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// bucket is a bucket's history in memory. It reads only when a pipeline asks it to.
type bucket struct {
	broker         jetstream.Broker
	name           string
	origin, mirror string // the streams of the bucket and of its history
	replicas       int

	reading  *semaphore.Weighted // held while it reads, and guards checked and finished
	begun    atomic.Uint64       // counts the calls of read
	finished uint64              // the last of those that succeeded
	checked  uint64              // no change up to this sequence is left to read

	current atomic.Pointer[bucketState]
}

// bucketState is what a bucket has read so far.
type bucketState struct {
	stored.BucketView
	Created int64 // of the bucket, or 0 if its history has to be opened again
	changes *table.History
	loaded  bool   // it has read what the history held when it was opened
	missed  uint64 // the changes since then that were gone from the bucket before the history had them
}

const (
	// fewChanges are fetched one by one, which is quicker than making a consumer.
	fewChanges = 16
	// mirrorTimeout is how long the mirror may lack a change before that counts as a failure, which the status then shows.
	mirrorTimeout = time.Second
)

func (s *Store) newBucket(name string) *bucket {
	return &bucket{
		broker: s.Objects.Broker, name: name, origin: spec.BucketStream(name), mirror: HistoryStream(s.Prefix, name), replicas: s.Replicas,
		reading: semaphore.NewWeighted(1),
	}
}

// catchUp reads every change that the bucket had stored when it was called. Callers that come together share one read.
func (b *bucket) catchUp(ctx context.Context) (*bucketState, error) {
	earlier := b.begun.Load()
	if err := b.reading.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer b.reading.Release(1)
	if b.finished <= earlier {
		number := b.begun.Add(1)
		if err := b.read(ctx); err != nil {
			return nil, err
		}
		b.finished = number
	}
	return b.current.Load(), nil
}

func (b *bucket) read(ctx context.Context) error {
	origin, err := b.broker.Info(ctx, b.origin)
	if errors.Is(err, jetstream.ErrNoStream) {
		return fmt.Errorf("the bucket does not exist; create it, as with `nats kv add %s`", b.name)
	} else if err != nil {
		return err
	}
	var state bucketState
	if current := b.current.Load(); current != nil && current.Created != 0 && origin.Is(current.Created) && origin.Last >= current.Seq {
		state = *current
	} else {
		history, err := b.openMirror(ctx, &origin)
		if err == nil {
			err = b.awaitMirror(ctx)
		}
		if err != nil {
			return err
		}
		state.Created, state.From, state.changes, b.checked = history.Created, history.From, new(table.History), 0
	}
	state.MaxAge = int64(origin.MaxAge)
	defer b.current.Store(&state)
	if origin.Last > b.checked {
		if err := b.readUpTo(ctx, &state, origin.Last); err != nil {
			return err
		}
	}
	b.checked, state.loaded = max(b.checked, origin.Last), true
	return nil
}

// openMirror creates the history if it is missing. If the bucket has been created again, or has gone back, the history starts anew.
func (b *bucket) openMirror(ctx context.Context, origin *jetstream.Info) (h stored.History, err error) {
	mirror, err := b.broker.Info(ctx, b.mirror)
	if err == nil {
		if !mirror.Ours || json.Unmarshal([]byte(mirror.Note), &h) != nil {
			return h, fmt.Errorf("stream %s is needed for its history, but belongs to someone else; rename that stream", b.mirror)
		}
		if h.Version > stored.HistoryVersion {
			return h, store.Newer("stream "+b.mirror, h.Version, stored.HistoryVersion)
		}
		// The mirror may have passed what origin says by now, so ask again before taking it for a bucket that has gone back.
		again, err := b.broker.Info(ctx, b.origin)
		if err != nil || again.Is(h.Created) && mirror.Last <= again.Last {
			return h, err
		}
		err = b.broker.Delete(ctx, b.mirror)
		if err != nil {
			return h, err
		}
	} else if !errors.Is(err, jetstream.ErrNoStream) {
		return h, err
	}
	h = stored.History{Version: stored.HistoryVersion, Created: origin.Created, From: origin.Now}
	return h, b.broker.Create(ctx, jetstream.Config{
		Name: b.mirror, Description: "Wasmark's history of bucket " + b.name, MirrorOf: b.origin, Replicas: b.replicas,
		Ours: true, Note: string(store.Encode(h)),
	})
}

// awaitMirror waits until the history has made contact with the bucket. Until then it would miss a row that is overwritten.
func (b *bucket) awaitMirror(ctx context.Context) error {
	for pauses, since := retry.NewBackoff(10*time.Millisecond, 100*time.Millisecond), time.Now(); time.Since(since) < 2*mirrorTimeout; {
		info, err := b.broker.Info(ctx, b.mirror)
		if err != nil || info.Mirror == nil || info.Mirror.Silence >= 0 {
			return err
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("its history, stream %s, has had no contact with it yet", b.mirror)
}

// readUpTo reads the history until it has a sequence of the bucket, or nothing more can come.
func (b *bucket) readUpTo(ctx context.Context, s *bucketState, last uint64) error {
	if last-s.Seq > fewChanges {
		if err := b.consume(ctx, s, last); err != nil {
			return err
		}
	}
	pauses, since := retry.NewBackoff(200*time.Microsecond, 20*time.Millisecond), time.Now()
	for s.Seq < last {
		m, err := b.broker.Next(ctx, b.mirror, ">", s.Seq+1)
		switch {
		case err == nil:
			err, since = b.add(s, &m), time.Now()
		case errors.Is(err, jetstream.ErrNoStream):
			s.Created = 0 // so that the next read creates it again
		case errors.Is(err, jetstream.ErrNoMessage):
			var more bool
			more, err = b.mirrorIsBehind(ctx, s, last)
			if err == nil && !more {
				return nil
			} else if err == nil && time.Since(since) > mirrorTimeout {
				err = fmt.Errorf("its history, stream %s, has yet to get change %d", b.mirror, last)
			} else if err == nil {
				err = pauses.Wait(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mirrorIsBehind reports whether more is to come from the history, of the bucket's changes up to last. They may all have been removed.
func (b *bucket) mirrorIsBehind(ctx context.Context, s *bucketState, last uint64) (bool, error) {
	mirror, err := b.broker.Info(ctx, b.mirror)
	if err != nil {
		return false, err
	}
	stream := b.origin
	if mirror.Last >= last {
		stream = b.mirror
	}
	_, err = b.broker.Find(ctx, stream, ">", s.Seq+1)
	if errors.Is(err, jetstream.ErrNoMessage) {
		return false, nil
	}
	return true, err
}

// consume reads the history until only a few changes up to last are left, or none comes for a while.
func (b *bucket) consume(ctx context.Context, s *bucketState, last uint64) error {
	consumer, err := b.broker.Consume(ctx, b.mirror, nil, s.Seq+1)
	if errors.Is(err, jetstream.ErrNoStream) {
		s.Created = 0
	}
	if err != nil {
		return err
	}
	defer consumer.Close()
	for s.Seq+fewChanges < last {
		waiting, cancel := context.WithTimeout(ctx, mirrorTimeout)
		messages, err := consumer.Read(waiting)
		silent := waiting.Err() != nil
		cancel()
		for i := 0; i < len(messages) && err == nil; i++ {
			err = b.add(s, &messages[i])
		}
		if err != nil && silent {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (b *bucket) subjectPrefix() string { return "$KV." + b.name + "." }

func (b *bucket) add(s *bucketState, m *jetstream.Message) error {
	if _, bytes := s.changes.Size(); bytes > limit.TableBytes {
		return &fatal.Error{
			Cause:  fmt.Sprintf("bucket %s and the old rows that are still needed take more than %s, the limit", b.name, humanize.Bytes(limit.TableBytes)),
			Remedy: "use a smaller bucket; if a pipeline that is paused or stopped keeps the old rows, resume or delete it",
		}
	}
	if expected := max(s.Seq, b.checked) + 1; s.loaded && m.Seq > expected {
		s.missed += m.Seq - expected
	}
	operation := m.Header.Get("KV-Operation")
	s.changes.Add(table.Change{
		Key: strings.Clone(strings.TrimPrefix(m.Subject, b.subjectPrefix())), Seq: m.Seq, Time: m.Time, Value: m.Data,
		Removes: operation == "DEL" || operation == "PURGE" || m.Header.Get("Nats-Marker-Reason") != "", TTL: ttlOf(m),
	})
	s.Seq = m.Seq
	return nil
}

// ttlOf returns how long a message lives by its own header, which is 0 if it has none and negative if it never expires.
func ttlOf(m *jetstream.Message) int64 {
	text := m.Header.Get("Nats-TTL")
	if strings.EqualFold(text, "never") {
		return -1
	}
	if seconds, err := strconv.ParseInt(text, 10, 32); err == nil {
		return seconds * int64(time.Second)
	}
	ttl, _ := time.ParseDuration(text) // the bucket has refused any other text
	return int64(ttl)
}

func (b *bucket) forget(ctx context.Context, at int64) error {
	s := b.current.Load()
	if s == nil || !s.loaded {
		return nil
	}
	for key, before := range s.changes.Obsolete(at, s.MaxAge) {
		if err := b.broker.Purge(ctx, b.mirror, b.subjectPrefix()+key, before); err != nil {
			return fmt.Errorf("remove old rows from stream %s: %w", b.mirror, err)
		}
		s.changes.Forget(key, before)
	}
	s.changes.ForgetTimes(at)
	return nil
}
