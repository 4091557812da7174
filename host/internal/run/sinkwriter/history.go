package sinkwriter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// ErrSinkWentBack ends a run whose sink has lost outputs that it had acknowledged. It wraps [fatal.ErrFenced], so a new
// run follows. That run sends the outputs again if a checkpoint is old enough, and otherwise stops the pipeline.
var ErrSinkWentBack = fmt.Errorf("the sink has lost its newest messages (%w)", fatal.ErrFenced)

// clockAllowance covers the difference between the clocks of two leaders, when one follows the other during a write.
const clockAllowance = 10 * time.Millisecond

// position returns the position of a write that has just been acknowledged. An acknowledgement carries no time, so the
// time is an upper bound: the broker's clock in the last info, plus all that has passed since the host asked for it.
func (s *Sink) position(seq uint64) jetstream.StreamPosition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return jetstream.StreamPosition{Seq: seq, Time: s.brokerTime + int64(time.Since(s.brokerTimeAt)+clockAllowance)}
}

// watch makes every later fetchInfo check that the stream still reaches a position.
func (s *Sink) watch(position jetstream.StreamPosition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newest = s.newest.Further(position)
}

// fetchInfo describes the stream, and increments s.rewinds if the stream has lost its newest messages. This one check
// serves all of the host's pipelines on the sink.
func (s *Sink) fetchInfo(ctx context.Context) (jetstream.Info, error) {
	s.mu.Lock()
	newest, asked := s.newest, time.Now()
	s.mu.Unlock()
	info, err := s.broker.Info(ctx, s.name)
	if err != nil {
		return info, err
	}
	lost, err := s.hasLost(ctx, &info, newest)
	if err != nil {
		return info, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.brokerTime, s.brokerTimeAt = info.Now, asked
	if lost || replaced(&info, newest) {
		s.newest = jetstream.StreamPosition{}
	}
	if lost {
		s.rewinds.Add(1)
	}
	return info, nil
}

// WentBack reports whether the stream has lost messages up to a position. A deleted sink does not count, because its owner
// chose to delete it.
func (s *Sink) WentBack(ctx context.Context, position jetstream.StreamPosition) (bool, error) {
	if position.Seq == 0 {
		return false, nil
	}
	_, lost, err := s.compare(ctx, position)
	if errors.Is(err, jetstream.ErrNoStream) {
		return false, nil
	}
	return lost, err
}

// extend returns a position that covers both previous and a write that was acknowledged at seq. It fails if the stream has
// lost previous, which the new position would hide.
func (s *Sink) extend(ctx context.Context, previous jetstream.StreamPosition, seq uint64) (jetstream.StreamPosition, error) {
	written := s.position(seq)
	info, lost, err := s.compare(ctx, previous)
	switch {
	case err != nil:
		return previous, err
	case lost:
		return previous, ErrSinkWentBack
	case seq <= previous.Seq && !replaced(&info, previous): // the stream has dropped the write as a repeat
		return previous, nil
	}
	written.Time = max(written.Time, info.Now) // a new leader's clock may be ahead
	return written, nil
}

// compare describes the stream, and reports whether it has lost messages up to a position.
func (s *Sink) compare(ctx context.Context, position jetstream.StreamPosition) (info jetstream.Info, lost bool, err error) {
	ask := func() (jetstream.Info, error) { return s.broker.Info(ctx, s.name) }
	info, err = ask()
	if err == nil && !replaced(&info, position) {
		info, err = jetstream.ConfirmEnd(ctx, info, position.Seq, ask)
	}
	if err == nil {
		lost, err = s.hasLost(ctx, &info, position)
	}
	return info, lost, err
}

func (s *Sink) hasLost(ctx context.Context, info *jetstream.Info, position jetstream.StreamPosition) (bool, error) {
	if replaced(info, position) {
		return false, nil
	}
	if s.unreadable.Load() {
		return info.Last < position.Seq, nil
	}
	history, err := jetstream.CheckHistory(ctx, s.broker, info, position)
	if errors.Is(err, jetstream.ErrDenied) {
		s.unreadable.Store(true)
		return false, nil
	}
	return history == jetstream.WentBack, err
}

// replaced reports whether a stream was made after a position was taken, and not from a backup.
func replaced(info *jetstream.Info, position jetstream.StreamPosition) bool {
	written := position.Time - int64(clockAllowance)
	return position.Seq > 0 && info.Created > written && (info.Msgs == 0 || info.Oldest > written)
}

// CheckUnmarked is for a sink that has no marker of a pipeline. It fails if the sink has lost the position of the
// pipeline's last commit.
func (s *Sink) CheckUnmarked(ctx context.Context, position jetstream.StreamPosition) error {
	lost, err := s.WentBack(ctx, position)
	if lost {
		return fatal.LostOutput("stream %s has lost its newest messages, "+
			"and with them the marker that would tell which results are missing: "+
			"the broker lost writes that it had acknowledged, or the stream was restored from a backup", s.name)
	}
	return err
}
