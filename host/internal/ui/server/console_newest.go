package server

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/run/output"
)

const (
	// maxNewestMessages is how many messages one search returns.
	maxNewestMessages = 50
	// One search reads at most about so many messages and bytes, however many the stream has gained.
	searchedMessages, searchedBytes = 2000, 8 << 20
)

// newestSearch finds the newest messages of one kind in a stream, which JetStream can only read forwards. Each packed result
// counts as a message.
type newestSearch struct {
	conn           *natsclient.Conn
	stream, filter string
	wants          func(*jetstream.Message) bool
}

// newest is what a stream has gained since a position.
type newest struct {
	messages []jetstream.Message // oldest first
	// position is where the next search goes on.
	position jetstream.StreamPosition
	// skipped counts the messages between the old position and the first of those returned.
	skipped uint64
	// estimated says that most of the skipped ones were counted by subject, and not read.
	estimated bool
	// removed says that the stream removed messages before they were searched.
	removed bool
	// restarted says that the stream no longer has the old position, so the search began at its start.
	restarted bool
}

// after searches what is stored after a position, up to the end that info gives. The zero position is the stream's start.
func (s *newestSearch) after(ctx context.Context, position jetstream.StreamPosition, info *jetstream.Info) (*newest, error) {
	found := &newest{}
	if info.Last > 0 {
		found.position = jetstream.StreamPosition{Seq: info.Last, Time: info.Newest}
	}
	if position == found.position {
		return found, nil
	}
	var err error
	found.restarted, err = s.positionIsLost(ctx, position, info)
	if err != nil {
		return nil, err
	}
	from := position.Seq + 1
	if found.restarted {
		from = 1
	}
	found.removed = from < info.First
	from, unread, err := s.narrow(ctx, max(from, info.First), info)
	if err != nil {
		return nil, err
	}
	var messages, outputs uint64
	err = jetstream.ReadRange(ctx, s.conn, s.stream, s.filter, from, info.Last, func(m *jetstream.Message) error {
		messages++
		for one := range output.Unpack(m) {
			outputs++
			if s.wants(one) {
				found.add(one)
			}
		}
		return nil
	})
	// The messages that were not read are taken to be packed like those that were.
	found.skipped, found.estimated = found.skipped+unread*max(outputs, 1)/max(messages, 1), unread > 0
	return found, err
}

func (n *newest) add(m *jetstream.Message) {
	if len(n.messages) == maxNewestMessages {
		n.messages = n.messages[1:]
		n.skipped++
	}
	n.messages = append(n.messages, *m)
}

// positionIsLost reports whether the stream was recreated or lost its newest messages. The position's sequence number may then
// belong to another message.
func (s *newestSearch) positionIsLost(ctx context.Context, position jetstream.StreamPosition, info *jetstream.Info) (bool, error) {
	if position.Seq == 0 || position.Seq > info.Last {
		return position.Seq > info.Last, nil
	}
	// The message at the position is often a marker, which the next commit removes, so ask by time.
	later, err := s.conn.Since(ctx, s.stream, time.Unix(0, position.Time+1))
	if errors.Is(err, jetstream.ErrNoMessage) {
		return false, nil
	}
	return err == nil && later.Seq <= position.Seq, err
}

// narrow skips ahead from the sequence `from` until few enough matching messages remain to read them all. It returns the new
// start, and how many matches it skipped.
func (s *newestSearch) narrow(ctx context.Context, from uint64, info *jetstream.Info) (start, passed uint64, err error) {
	meanSize := max(info.Bytes/max(info.Msgs, 1), 1)
	most := min(max(searchedBytes/meanSize, 4*maxNewestMessages), searchedMessages)
	if from+most > info.Last {
		return from, 0, nil
	}
	total, err := s.conn.Pending(ctx, s.stream, s.filter, from)
	if err != nil || total <= most {
		return from, 0, err
	}
	// The last `fits` sequences hold few enough matches, and the last `tooMany` do not.
	end := info.Last + 1
	fits, tooMany := most, end-from
	matches, err := s.conn.Pending(ctx, s.stream, s.filter, end-fits)
	for err == nil && matches < most/4 && tooMany-fits > most/2 {
		// Bisect at the geometric mean, which takes few steps even in a stream of billions of messages.
		middle := uint64(math.Sqrt(float64(fits) * float64(tooMany)))
		var n uint64
		n, err = s.conn.Pending(ctx, s.stream, s.filter, end-middle)
		if n > most {
			tooMany = middle
		} else {
			fits, matches = middle, n
		}
	}
	return end - fits, total - min(matches, total-1), err
}
