// Package sourcereader reads a pipeline's sources and merges them into one sequence,
// which it can repeat after a crash. It notices input that has gone missing.
package sourcereader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Source is a stream to read.
type Source struct {
	Stream  string
	Filters []string  // none: the whole stream
	Until   time.Time // zero: no end
	Binding stored.Binding
	// Accept, if set, picks the messages that belong to the source. An error from it stops the pipeline.
	Accept func(*jetstream.Message) (bool, error)
}

// Start says where a source is first read from. The zero value is the earliest message.
type Start struct {
	Latest bool
	Time   time.Time
}

// Bind ties s to its stream as it is now, and returns the cursor to start from.
// It sets start.Time to the arrival time before which records are left out, if
// any are: by the choice of start, or because the stream has removed them.
func (s *Source) Bind(ctx context.Context, b jetstream.Broker, start *Start) (stored.Cursor, error) {
	info, err := sourceInfo(ctx, b, s.Stream)
	if err != nil {
		return stored.Cursor{}, err
	}
	s.Binding = stored.Binding{Created: info.Created, Origin: info.Last}
	var at stored.Cursor
	switch {
	case start.Latest:
		start.Time = time.Unix(0, info.Now)
		at.MoveTo(info.End())
		return at, nil
	case !start.Time.IsZero():
		position, err := positionAt(ctx, b, &info, start.Time.UnixNano()-1)
		if err != nil {
			return stored.Cursor{}, err
		}
		at.MoveTo(position)
	}
	var missing int64
	if info.First > 1 && at.Seq < info.First {
		at.MoveTo(front(&info))
		missing = removedBefore(&info)
	}
	if info.HasGaps() && !sparse(&info) {
		missing = max(missing, info.End().Time)
	}
	if missing > 0 && time.Unix(0, missing).After(start.Time) {
		start.Time = time.Unix(0, missing)
	}
	return at, nil
}

// positionAt returns the position that a stream had reached at a time.
func positionAt(ctx context.Context, b jetstream.Broker, info *jetstream.Info, t int64) (jetstream.StreamPosition, error) {
	next, err := b.Since(ctx, info.Name, time.Unix(0, t+1))
	if errors.Is(err, jetstream.ErrNoMessage) || err == nil && next.Seq > info.Last {
		return info.End(), nil
	}
	return jetstream.StreamPosition{Seq: next.Seq - 1, Time: t}, err
}

// front returns the position just before a stream's oldest message.
func front(info *jetstream.Info) jetstream.StreamPosition {
	if info.Msgs == 0 {
		return info.End()
	}
	return jetstream.StreamPosition{Seq: info.First - 1, Time: info.Oldest - 1}
}

// startAllowance is how much more a stream with limits is expected to remove before a reader gets its first messages.
const startAllowance = time.Second

// removedBefore returns an arrival time that follows all that a stream has removed from its front.
func removedBefore(info *jetstream.Info) int64 {
	t := front(info).Time + 1
	if hasLimits(info) {
		t += int64(startAllowance)
	}
	return t
}

func sourceInfo(ctx context.Context, b jetstream.Broker, name string) (jetstream.Info, error) {
	info, err := b.Info(ctx, name)
	if err == nil {
		err = CheckRetention(&info)
	}
	return info, err
}

// CheckRetention refuses a stream that cannot be read a second time.
func CheckRetention(info *jetstream.Info) error {
	if info.Retention == "limits" {
		return nil
	}
	return &fatal.Error{
		Cause: fmt.Sprintf("source stream %s has %s retention, which removes messages that a recovery has to read again",
			info.Name, info.Retention),
		Remedy: fmt.Sprintf("read from a stream with limits retention, for instance a copy made by `nats stream add %s_LOG --source %[1]s`",
			info.Name),
	}
}

// takesWholeStream reports whether s takes every message of its stream.
func (s *Source) takesWholeStream(info *jetstream.Info) bool {
	if len(s.Filters) == 0 || slices.Contains(s.Filters, ">") {
		return true
	}
	return !info.Indirect && len(info.Subjects) > 0 && len(subject.Uncovered(s.Filters, info.Subjects)) == 0
}

// gapless reports whether s gets a message at every sequence, so that any gap is a loss.
func (s *Source) gapless(info *jetstream.Info) bool {
	return s.takesWholeStream(info) && !sparse(info)
}

// sparse reports whether a stream has gaps by design. Gaps left by a limit per subject do count as a loss.
func sparse(info *jetstream.Info) bool { return info.Sparse && info.PerSubject == 0 }

func (s *Source) filters() []string {
	if len(s.Filters) == 0 {
		return []string{">"}
	}
	return s.Filters
}

// pending reports whether the stream holds a message of s in (after, last].
func (s *Source) pending(ctx context.Context, b jetstream.Broker, after, last uint64) (bool, error) {
	for _, filter := range s.filters() {
		m, err := b.Find(ctx, s.Stream, filter, after+1)
		if err == nil && m.Seq <= last {
			return true, nil
		}
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return false, err
		}
	}
	return false, nil
}

// takes reports whether a delivered message belongs to s.
func (s *Source) takes(m *jetstream.Message) (bool, error) {
	switch {
	// Filters that overlap were widened for the consumer.
	case len(s.Filters) > 1 && !slices.ContainsFunc(s.Filters, func(f string) bool { return subject.Covers(f, m.Subject) }):
		return false, nil
	case s.Accept != nil:
		return s.Accept(m)
	}
	// The stream may also be a sink. Its commit markers are not records.
	return !jetstream.IsPrivate(m.Subject), nil
}

// reachable fails if the source's filters can match nothing in the stream as it is now.
func (s *Source) reachable(ctx context.Context, b jetstream.Broker, info *jetstream.Info, after uint64) error {
	for _, filter := range s.Filters {
		if slices.ContainsFunc(info.Subjects, func(own string) bool { return subject.Overlap(own, filter) }) {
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
