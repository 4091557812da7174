package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// message is a stream's message, with the index of its source.
type message struct {
	jetstream.Message
	source int
}

// CheckStreams returns an error if a pipeline has no stream to sample.
func CheckStreams(p *spec.File) error {
	sources, err := streams(p)
	if err == nil && len(sources) == 0 {
		return p.Errorf("/sources", "%s has no sources to sample; add them, or name a file: wasmark tune %s FILE", p.Name, p.Path)
	}
	return err
}

// FromStreams reads the newest n messages of the pipeline's streams, in the order in which a host would merge them.
func FromStreams(ctx context.Context, b jetstream.Broker, p *spec.File, n int) (*Input, error) {
	if err := CheckStreams(p); err != nil {
		return nil, err
	}
	sources, _ := streams(p)
	var (
		all   []message
		names []string
	)
	for i, source := range sources {
		found, err := newest(ctx, b, &source, i, n)
		if err != nil {
			return nil, fmt.Errorf("sample stream %s: %w", source.Stream, err)
		}
		all, names = append(all, found...), append(names, source.Stream)
		slices.SortStableFunc(all, func(a, b message) int { return cmp.Compare(a.Time, b.Time) })
		all, _ = trim(all, n)
	}
	var r records.Record
	next := func() (*records.Record, error) {
		if len(all) == 0 {
			return nil, io.EOF
		}
		m := all[0]
		all[0], all = message{}, all[1:]
		r.Input, r.Position = m.source, m.Seq
		r.Record.Record = abi.Record{
			HasArrival: true, Arrival: m.Time, Source: []byte(names[m.source]), Subject: []byte(m.Subject), Headers: r.Headers[:0],
			Payload: m.Data,
		}
		for _, f := range m.Header {
			r.Headers = (&abi.Header{Name: []byte(f.Name), Value: []byte(f.Value)}).Append(r.Headers)
		}
		return &r, nil
	}
	return &Input{Name: "stream " + strings.Join(names, " and "), Sources: sources, Arrival: true, Next: next}, nil
}

func (m *message) size() int { return 2*recordOverhead + len(m.Subject) + m.Size() }

// trim keeps the last n messages, or fewer if they do not fit the memory limit. It reports whether there is no room
// for older ones.
func trim(messages []message, n int) (kept []message, full bool) {
	from, size := len(messages), 0
	for ; from > 0 && len(messages)-from < n; from-- {
		size += messages[from-1].size()
		if size > limit.TuneBytes {
			break
		}
	}
	clear(messages[:from])
	return messages[from:], from > 0 || len(messages) == n
}

// newest returns the last n messages of a source. It reads backwards from the stream's end in growing ranges, because
// the source's filter may match only a few of the messages.
func newest(ctx context.Context, b jetstream.Broker, s *spec.Source, index, n int) (found []message, err error) {
	info, err := b.Info(ctx, s.Stream)
	if err != nil {
		return nil, err
	}
	if info.Retention != "limits" {
		return nil, fmt.Errorf("it has %s retention, under which reading would remove messages; sample a copy with limits retention",
			info.Retention)
	}
	filters := s.Subjects
	if len(filters) == 0 {
		filters = []string{">"}
	}
	var to uint64
	for _, filter := range filters {
		m, err := b.Last(ctx, s.Stream, filter)
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return nil, err
		}
		to = max(to, m.Seq)
	}
	first := max(info.First, 1)
	for length, full := uint64(n), false; to >= first && !full; length *= 4 {
		from := to + 1 - min(length, to+1-first)
		older, err := between(ctx, b, s, index, from, to, n)
		if err != nil {
			return nil, err
		}
		found, full = trim(append(older, found...), n)
		to = from - 1
	}
	return found, nil
}

// readTimeout ends the wait for a message that was removed from the stream during the reading.
const readTimeout = 30 * time.Second

// between returns the last n messages of a source whose sequences lie in [from, to]. The source must have a message
// at or after to, or the reading would not end.
func between(ctx context.Context, b jetstream.Broker, s *spec.Source, index int, from, to uint64, n int) (found []message, err error) {
	consumer, err := b.Consume(ctx, s.Stream, subject.Disjoint(s.Subjects), from)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	for seq, added := uint64(0), 0; seq < to; {
		waiting, cancel := context.WithTimeoutCause(ctx, readTimeout, fmt.Errorf("message %d did not come within %s", to, readTimeout))
		messages, err := consumer.Read(waiting)
		cancel()
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			matches := func(filter string) bool { return subject.Covers(filter, m.Subject) }
			seq = m.Seq
			if seq <= to && (len(s.Subjects) == 0 || slices.ContainsFunc(s.Subjects, matches)) {
				found = append(found, message{m, index})
				added += found[len(found)-1].size()
			}
		}
		if added > limit.TuneBytes/8 {
			found, _ = trim(found, n)
			added = 0
		}
	}
	return found, nil
}
