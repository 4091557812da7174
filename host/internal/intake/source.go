package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/stream"
)

// Source is a stream to read.
type Source struct {
	Stream  string
	Filters []string  // none: the whole stream
	Until   time.Time // zero: no end
	Binding Binding
	// Accept, if set, picks the messages that belong to the source. Its error halts the pipeline.
	Accept func(*stream.Message) (bool, error)
}

// Binding ties a source to one life of its stream.
type Binding struct {
	Created int64  `json:"created"`
	Origin  uint64 `json:"origin"` // the last sequence at the first start
}

// Start says where a source is first read from. The zero value is the earliest message.
type Start struct {
	Latest bool
	Time   time.Time
}

// Bind ties s to its stream as it is now, and returns the cursor to start from.
// For the latest message, it sets start.Time to the broker's.
func (s *Source) Bind(ctx context.Context, b stream.Broker, start *Start) (Cursor, error) {
	info, err := sourceInfo(ctx, b, s.Stream)
	if err != nil {
		return Cursor{}, err
	}
	s.Binding = Binding{Created: info.Created, Origin: info.Last}
	switch {
	case start.Latest:
		start.Time = time.Unix(0, info.Now)
		return Cursor{Seq: info.Last}, nil
	case !start.Time.IsZero():
		m, err := b.Since(ctx, s.Stream, start.Time)
		if errors.Is(err, stream.ErrNoMessage) {
			return Cursor{Seq: info.Last}, nil
		}
		return Cursor{Seq: min(m.Seq-1, info.Last)}, err
	}
	return Cursor{Seq: max(info.First, 1) - 1}, nil
}

// Check fails if the stream has lost what follows a cursor.
func (s *Source) Check(ctx context.Context, b stream.Broker, at Cursor) error {
	info, err := sourceInfo(ctx, b, s.Stream)
	if err != nil || at.Ended {
		return err
	}
	return s.verify(&info, at.Seq)
}

// Mend moves a cursor past input that is lost, and ties s to its stream anew if that was recreated.
func (s *Source) Mend(ctx context.Context, b stream.Broker, at Cursor) (Cursor, error) {
	info, err := sourceInfo(ctx, b, s.Stream)
	if err != nil {
		return at, err
	}
	if !info.Is(s.Binding.Created) {
		at.Seq = 0
	}
	s.Binding = Binding{Created: info.Created, Origin: info.Last}
	at.Seq = min(max(at.Seq, max(info.First, 1)-1), info.Last)
	return at, nil
}

func sourceInfo(ctx context.Context, b stream.Broker, name string) (stream.Info, error) {
	info, err := b.Info(ctx, name)
	if err == nil {
		err = CheckRetention(&info)
	}
	return info, err
}

// CheckRetention refuses a stream that cannot be read a second time.
func CheckRetention(info *stream.Info) error {
	if info.Retention == "limits" {
		return nil
	}
	return &stream.Halt{
		Cause: fmt.Sprintf("source stream %s has %s retention, which removes messages that a recovery has to read again", info.Name, info.Retention),
		WayOn: fmt.Sprintf("read from a stream with limits retention, for instance a copy made by `nats stream add %s_LOG --source %[1]s`", info.Name),
	}
}

// verify checks that the stream still holds all that follows a sequence.
func (s *Source) verify(info *stream.Info, after uint64) error {
	switch {
	case !info.Is(s.Binding.Created):
		return stream.Lost("source stream %s was deleted and created again at %s, so its sequences no longer mean what they did",
			s.Stream, time.Unix(0, info.Created).UTC().Format(time.RFC3339))
	case info.First > after+1 && after < info.Last:
		return stream.Lost("source stream %s no longer holds sequences %d to %d, which the pipeline still needs: %s",
			s.Stream, after+1, info.First-1, remover(info))
	}
	return nil
}

func remover(info *stream.Info) string {
	if info.MaxAge == 0 && info.MaxMsgs == 0 && info.MaxBytes == 0 && info.PerSubject == 0 {
		return "it was purged"
	}
	return "its retention limits removed them, or it was purged"
}

// whole reports whether s takes every message of its stream.
func (s *Source) whole(info *stream.Info) bool {
	return len(s.Filters) == 0 || len(info.Subjects) > 0 && len(stream.Uncovered(s.Filters, info.Subjects)) == 0
}

func (s *Source) filters() []string {
	if len(s.Filters) == 0 {
		return []string{">"}
	}
	return s.Filters
}

// pending reports whether the stream holds a message of s in (after, last].
func (s *Source) pending(ctx context.Context, b stream.Broker, after, last uint64) (bool, error) {
	for _, filter := range s.filters() {
		m, err := b.Find(ctx, s.Stream, filter, after+1)
		if err == nil && m.Seq <= last {
			return true, nil
		}
		if err != nil && !errors.Is(err, stream.ErrNoMessage) {
			return false, err
		}
	}
	return false, nil
}

// takes reports whether a delivered message belongs to s.
func (s *Source) takes(m *stream.Message) (bool, error) {
	switch {
	// Filters that overlap were widened for the consumer.
	case len(s.Filters) > 1 && !slices.ContainsFunc(s.Filters, func(f string) bool { return stream.Covers(f, m.Subject) }):
		return false, nil
	case s.Accept != nil:
		return s.Accept(m)
	}
	// The stream may be a sink too, whose markers are no records and do not stay.
	return !stream.IsPrivate(m.Subject), nil
}

// reachable says why nothing can come from s as its stream is now, or is nil.
func (s *Source) reachable(ctx context.Context, b stream.Broker, info *stream.Info, after uint64) error {
	for _, filter := range s.Filters {
		if slices.ContainsFunc(info.Subjects, func(subject string) bool { return stream.Overlap(subject, filter) }) {
			return nil
		}
	}
	if len(s.Filters) == 0 || info.Indirect {
		return nil
	}
	if held, err := s.pending(ctx, b, after, info.Last); held || err != nil {
		return err
	}
	return fmt.Errorf("the stream takes only %s, so the source's %s can match nothing: correct `subjects`, or add them to the stream",
		strings.Join(info.Subjects, ", "), strings.Join(s.Filters, ", "))
}

// Reach is how far back a source's retention goes. Zero means no limit.
type Reach struct {
	Age      time.Duration
	Messages uint64
}

// ReachShare is the part of a source's retention that may pass between two checkpoints.
const ReachShare = 8

// patience shortens the time between two looks at a stream to suit its age limit.
func (r *Reach) patience(longest time.Duration) time.Duration {
	if r.Age > 0 {
		return min(longest, r.Age/ReachShare)
	}
	return longest
}

// guessedMessageBytes stands in for the mean size while a stream is empty.
const guessedMessageBytes = 1 << 10

func reachOf(info *stream.Info) Reach {
	r := Reach{Age: info.MaxAge, Messages: uint64(info.MaxMsgs)}
	if info.MaxBytes > 0 {
		mean := uint64(guessedMessageBytes)
		if info.Msgs > 0 {
			mean = max(info.Bytes/info.Msgs, 1)
		}
		if fit := max(uint64(info.MaxBytes)/mean, 1); r.Messages == 0 || fit < r.Messages {
			r.Messages = fit
		}
	}
	return r
}
