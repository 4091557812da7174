package sourcereader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// A source can lose input in four ways, and a consumer reports none of them:
//
//   - The stream is deleted and created again. See checkHistory.
//   - It loses its newest messages, and gives their sequences to others. See checkHistory.
//   - Its oldest messages are removed before they are read. See checkFront.
//   - Later ones are. See checkNext and reader.check. This shows only in a source that takes every sequence.

// Check fails if the stream has lost what follows a cursor, or is no longer the stream that the cursor is from.
func (s *Source) Check(ctx context.Context, b jetstream.Broker, at stored.Cursor) error {
	info, err := sourceInfo(ctx, b, s.Stream)
	if err != nil || at.Ended {
		return err
	}
	if err := s.checkHistory(ctx, b, &info, s.Binding.Created, at.Position()); err != nil {
		return err
	}
	return s.checkFront(&info, at.Seq)
}

// SkipLost moves a cursor past input that is lost, and ties s to its stream anew.
// It returns the arrival time before which records may be missing, or 0.
func (s *Source) SkipLost(
	ctx context.Context, b jetstream.Broker, at stored.Cursor, clock int64,
) (_ stored.Cursor, missingBefore int64, err error) {
	info, err := sourceInfo(ctx, b, s.Stream)
	if err != nil || at.Ended {
		return at, 0, err
	}
	err = s.checkHistory(ctx, b, &info, s.Binding.Created, at.Position())
	if fatal.As(err) != nil {
		// The sequences mean nothing now, but the times do: what was stored by the cursor's time has been read.
		read := max(at.Time, 0)
		if read == 0 {
			read = max(clock, 0)
		}
		var position jetstream.StreamPosition
		position, err = positionAt(ctx, b, &info, read)
		if err == nil {
			missingBefore, err = nextArrival(ctx, b, &info, position.Seq)
		}
		at.Seq, at.Time = position.Seq, position.Time
	}
	if err != nil {
		return at, 0, err
	}
	if s.checkFront(&info, at.Seq) != nil {
		at.MoveTo(front(&info))
		missingBefore = max(missingBefore, removedBefore(&info))
	}
	if info.HasGaps() {
		missingBefore = max(missingBefore, info.End().Time)
	}
	s.Binding = stored.Binding{Created: info.Created, Origin: info.Last}
	return at, missingBefore, nil
}

// MissingBefore returns the time that SkipLost would, and changes nothing.
func (s *Source) MissingBefore(ctx context.Context, b jetstream.Broker, at stored.Cursor, clock int64) (int64, error) {
	trial := *s
	at.Ended = false
	_, missingBefore, err := trial.SkipLost(ctx, b, at, clock)
	return missingBefore, err
}

// nextArrival returns when the first message after a sequence was stored, or the broker's time if there is none yet.
func nextArrival(ctx context.Context, b jetstream.Broker, info *jetstream.Info, after uint64) (int64, error) {
	next, err := b.Find(ctx, info.Name, ">", after+1)
	if errors.Is(err, jetstream.ErrNoMessage) {
		return info.Now, nil
	}
	return next.Time, err
}

// checkHistory fails if the stream has been created again, or has lost its newest messages, since a position was taken.
func (s *Source) checkHistory(
	ctx context.Context, b jetstream.Broker, info *jetstream.Info, created int64, at jetstream.StreamPosition,
) error {
	history, err := jetstream.CheckHistory(ctx, b, info, at)
	// A restored stream reports the time of the restore, but holds messages from before.
	restored := info.Msgs > 0 && info.Oldest <= at.Time
	switch {
	case err != nil, history == jetstream.Identical:
		return err
	case !info.Is(created) && !restored:
		lost := fatal.LostInput("source stream %s was deleted and created again at %s, so its sequences no longer mean what they did",
			s.Stream, time.Unix(0, info.Created).UTC().Format(time.RFC3339))
		lost.Remedy += ". If records that had been read were published again, force counts them twice, and values can be too high"
		return lost
	case history == jetstream.WentBack:
		return s.wentBack(info, at)
	}
	return nil
}

func (s *Source) wentBack(info *jetstream.Info, reached jetstream.StreamPosition) error {
	how := "has given that sequence to a later message"
	if info.Last < reached.Seq {
		how = fmt.Sprintf("ends at sequence %d", info.Last)
	}
	return fatal.LostInput("the pipeline has read up to sequence %d, but source stream %s %s: "+
		"the broker lost messages that it had stored, or the stream was restored from a backup", reached.Seq, s.Stream, how)
}

// checkFront checks that the stream still reaches back to all that follows a sequence.
func (s *Source) checkFront(info *jetstream.Info, after uint64) error {
	if info.First <= after+1 || after >= info.Last {
		return nil
	}
	remover := "it was purged"
	if hasLimits(info) {
		remover = "its retention limits removed them, or it was purged"
	}
	return fatal.LostInput("source stream %s no longer holds sequences %d to %d, which the pipeline still needs: %s",
		s.Stream, after+1, info.First-1, remover)
}

func hasLimits(info *jetstream.Info) bool {
	return info.MaxAge > 0 || info.MaxMsgs > 0 || info.MaxBytes > 0 || info.PerSubject > 0
}

// gapError returns the fatal error for a message that has been removed from among others.
func (s *Source) gapError(info *jetstream.Info, seq uint64) error {
	cause := "it was deleted, expired, or purged with its subject"
	if info.PerSubject > 0 {
		cause = fmt.Sprintf("it keeps only %d messages per subject", info.PerSubject)
	}
	return fatal.LostInput("source stream %s no longer holds sequence %d, which the pipeline had not read: %s", s.Stream, seq, cause)
}

// RemovedError says that retention has overtaken a pipeline that is starting at a stream's oldest message. The pipeline
// was never promised those messages, so it may go on. But it first has to mark more windows as partial.
type RemovedError struct {
	cause  *fatal.Error
	Before int64 // the new [Options.PartialBefore]

	input int
	front jetstream.StreamPosition
}

// Skip moves an input position past what has been removed.
func (e *RemovedError) Skip(position *stored.InputPosition) {
	position.Cursors[e.input].MoveTo(e.front)
}

func (e *RemovedError) Error() string { return e.cause.Error() }
func (e *RemovedError) Unwrap() error { return e.cause }

// verifyHistory checks the history of the stream against the furthest position that the pipeline has reached in it.
func (r *reader) verifyHistory(ctx context.Context, reached jetstream.StreamPosition) error {
	info, err := r.shared.Info(ctx)
	if err != nil {
		return err
	}
	return r.verifyHistoryIn(ctx, &info, reached)
}

func (r *reader) verifyHistoryIn(ctx context.Context, info *jetstream.Info, reached jetstream.StreamPosition) error {
	if info.Created == r.created.Load() && info.Last < reached.Seq { // a deposed leader may say so, and openConsumer will find out
		return fmt.Errorf("stream %s ends at %d, before %d", r.Stream, info.Last, reached.Seq)
	}
	err := r.checkHistory(ctx, r.Broker, info, r.created.Load(), reached)
	if err == nil {
		r.created.Store(info.Created)
	}
	return err
}

// inspect describes the stream, and checks that everything after a position is still there.
func (r *reader) inspect(ctx context.Context, after jetstream.StreamPosition) (jetstream.Info, error) {
	info, err := r.shared.Info(ctx)
	if err == nil && info.Created != r.created.Load() {
		err = r.verifyHistoryIn(ctx, &info, after)
	}
	if err == nil {
		err = r.checkFront(&info, r.NeedsAfter(after.Seq))
	}
	if err != nil {
		return info, err
	}
	removed := r.checkFront(&info, max(after.Seq, r.emptyThrough.Load().Seq))
	if removed != nil && front(&info).Time >= r.PartialBefore {
		return info, &RemovedError{cause: fatal.As(removed), Before: removedBefore(&info), input: r.index, front: front(&info)}
	}
	return info, nil
}

// NeedsAfter returns the sequence beyond which a reader at after must get every message.
func (r *reader) NeedsAfter(after uint64) uint64 {
	if r.starting.Load() {
		after = max(after, r.Binding.Origin)
	}
	return max(after, r.emptyThrough.Load().Seq)
}

// MayLackNext reports whether the message after a sequence has to be there, and may have been removed.
func (r *reader) MayLackNext(info *jetstream.Info, after uint64) bool {
	return after >= r.Binding.Origin && after < info.Last && info.HasGaps() && r.gapless(info)
}

// checkNext notices a gap that no message follows yet.
func (r *reader) checkNext(ctx context.Context, info *jetstream.Info, after uint64) error {
	if !r.MayLackNext(info, after) {
		return nil
	}
	next, err := r.Broker.Find(ctx, r.Stream, ">", after+1)
	if errors.Is(err, jetstream.ErrNoMessage) || err == nil && next.Seq > after+1 {
		return r.gapError(info, after+1)
	}
	return err
}

// check cuts a chunk short at the first loss. A consumer skips removed messages as silently as it skips other subjects. So
// a jump in the sequences is harmless only if the stream, asked afterwards, still reaches back to it.
func (r *reader) check(ctx context.Context, c chunk) chunk {
	floor, err := r.checkStart(ctx)
	if err != nil {
		return chunk{through: r.after, err: err}
	}
	// A shared consumer has already checked that the stream reaches back, but not that it has no gaps.
	if i, after := r.firstJump(c.messages, floor); i >= 0 && (r.dedicated != nil || r.takesAll) {
		c.err = r.Retrier.Do(ctx, "read "+r.Stream, func() error {
			info, err := r.inspect(ctx, after)
			if err != nil || !r.gapless(&info) {
				return err
			}
			if i, after := r.firstJump(c.messages, r.Binding.Origin); i >= 0 {
				return r.gapError(&info, after.Seq+1)
			}
			return nil
		})
		if c.err != nil {
			c.messages, c.through = c.messages[:i], after
		}
	}
	r.after = c.through
	r.dropUnwanted(&c)
	return c
}

// checkStart updates r.starting, and returns the sequence up to which messages may be missing from the newest chunk.
func (r *reader) checkStart(ctx context.Context) (floor uint64, err error) {
	if r.after.Seq >= r.Binding.Origin {
		r.starting.Store(false)
	}
	if !r.starting.Load() {
		return 0, nil
	}
	err = r.Retrier.Do(ctx, "read "+r.Stream, func() error {
		info, err := r.inspect(ctx, r.after)
		// The first chunk is a single message, and so too early to tell.
		r.starting.Store(err != nil || !r.gotChunk || info.First > r.after.Seq)
		return err
	})
	r.gotChunk = true
	if r.starting.Load() {
		floor = r.Binding.Origin
	}
	return floor, err
}

// firstJump finds the first message that does not directly follow the one
// before, leaving out jumps that end by floor. It returns -1 if there is none.
func (r *reader) firstJump(messages []jetstream.Message, floor uint64) (index int, after jetstream.StreamPosition) {
	after, least := r.after, r.emptyThrough.Load().Further(jetstream.StreamPosition{Seq: floor})
	for i := range messages {
		after = after.Further(least)
		if messages[i].Seq > after.Seq+1 {
			return i, after
		}
		after = messages[i].Position()
	}
	return -1, jetstream.StreamPosition{}
}
