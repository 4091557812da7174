package sinkwriter

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

const (
	// BatchMessages is the most that a NATS server takes in one atomic batch by default.
	BatchMessages = 1000
	// mostBatchMessages is the most that is sent to a server that takes more. Each batch costs a stream with one replica a few
	// milliseconds, whatever its size, and at this size that hardly counts.
	mostBatchMessages = 8 * BatchMessages
	// Batches grow only while they are stored within quickBatch, and shrink if they take slowBatch. The commits of other
	// pipelines wait behind them, and the server drops a batch that takes too long.
	quickBatch, slowBatch = 50 * time.Millisecond, 250 * time.Millisecond
	// batchBytes keeps a batch far below what the server queues for one stream.
	batchBytes = 8 << 20
)

// request is one pipeline's part of a batch.
type request struct {
	msgs []jetstream.Message
	seq  uint64
	err  error
	done chan struct{}
}

// append stores msgs atomically and returns the sequence of the last.
//
// A stream with one replica takes batches one at a time, at several
// milliseconds each whatever their size. So while one is under way, those of
// other pipelines gather and then go as one.
func (s *Sink) append(ctx context.Context, msgs []jetstream.Message, unshared bool) (uint64, error) {
	if unshared {
		return s.publishBatch(ctx, msgs)
	}
	r := &request{msgs: msgs, done: make(chan struct{})}
	s.mu.Lock()
	s.queue = append(s.queue, r)
	if !s.sending {
		s.sending = true
		// The batch belongs to no one pipeline. The broker's timeout bounds it.
		go s.publishQueued(context.WithoutCancel(ctx))
	}
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.seq, r.err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *Sink) publishQueued(ctx context.Context) {
	for {
		group, msgs := s.nextBatch()
		if len(group) == 0 {
			return
		}
		var seq uint64
		err := fatal.Guard(func() (err error) {
			seq, err = s.publishBatch(ctx, msgs)
			return err
		})
		seq -= uint64(len(msgs))
		for _, r := range group {
			seq += uint64(len(r.msgs))
			r.seq, r.err = seq, err
			close(r.done)
		}
	}
}

// publishBatch stores one batch, and learns from it how large the next may be.
func (s *Sink) publishBatch(ctx context.Context, msgs []jetstream.Message) (uint64, error) {
	began := time.Now()
	seq, err := s.broker.PublishAtomic(ctx, s.name, msgs)
	took := time.Since(began)

	s.mu.Lock()
	size := s.batchLimit
	grows := err == nil && took < quickBatch && len(msgs) >= size && 2*size <= s.serverLimit
	switch {
	case errors.Is(err, jetstream.ErrBatchTooLarge):
		s.batchLimit = min(size, halved(len(msgs)))
		s.serverLimit = s.batchLimit
	case took > slowBatch && size > BatchMessages:
		s.batchLimit = max(size/2, BatchMessages)
	}
	s.mu.Unlock()
	if grows {
		s.tryBatchLimit(ctx, msgs[len(msgs)-1].Subject, 2*size)
	}
	return seq, err
}

// tryBatchLimit raises the limit if the server allows it. If the server refuses, it is not asked again.
func (s *Sink) tryBatchLimit(ctx context.Context, subject string, messages int) {
	takes, err := s.broker.TakesBatch(ctx, s.name, subject, messages)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil: // the next full batch asks again
	case takes:
		s.batchLimit = min(messages, s.serverLimit)
	default:
		s.serverLimit = min(s.serverLimit, messages-1)
	}
}

// halved returns the size to try after a batch was refused. The least is one output and the marker.
func halved(messages int) int { return max(messages/2, 2) }

// LargestBatch returns the most messages that the next batch may have.
func (s *Sink) LargestBatch() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batchLimit
}

// nextBatch takes the requests that fit into one batch, oldest first.
func (s *Sink) nextBatch() (group []*request, msgs []jetstream.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes := 0
	for i, r := range s.queue {
		for j := range r.msgs {
			bytes += r.msgs[j].Size()
		}
		if i > 0 && (len(msgs)+len(r.msgs) > s.batchLimit || bytes > batchBytes) {
			break
		}
		group, msgs = append(group, r), append(msgs, r.msgs...)
	}
	clear(s.queue[:len(group)])
	s.queue = s.queue[len(group):]
	s.sending = len(group) > 0
	return group, msgs
}
