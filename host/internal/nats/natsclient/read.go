package natsclient

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// query picks one message of a stream: the last one that matches filter, or the first from a sequence or a time on.
type query struct {
	stream, filter string
	last           bool
	from           uint64
	since          time.Time
	positionOnly   bool // the caller does not need the content
}

// Last implements [jetstream.Broker].
func (c *Conn) Last(ctx context.Context, name, subject string) (jetstream.Message, error) {
	return c.read(ctx, query{stream: name, filter: subject, last: true})
}

// Next implements [jetstream.Broker].
func (c *Conn) Next(ctx context.Context, name, filter string, from uint64) (jetstream.Message, error) {
	return c.read(ctx, query{stream: name, filter: filter, from: max(from, 1)})
}

// Find implements [jetstream.Broker].
func (c *Conn) Find(ctx context.Context, name, filter string, from uint64) (jetstream.StreamPosition, error) {
	m, err := c.read(ctx, query{stream: name, filter: filter, from: max(from, 1), positionOnly: true})
	return jetstream.StreamPosition{Seq: m.Seq, Time: m.Time}, err
}

// Since implements [jetstream.Broker].
func (c *Conn) Since(ctx context.Context, name string, t time.Time) (jetstream.StreamPosition, error) {
	if epoch := time.Unix(0, 0); t.Before(epoch) {
		t = epoch // the server counts nanoseconds, which overflow before 1678
	}
	m, err := c.read(ctx, query{stream: name, filter: ">", since: t.UTC(), positionOnly: true})
	if err == nil && time.Unix(0, m.Time).Before(t) {
		// NATS 2.10 ignores the time, and answers with the stream's first message. Later servers
		// answer too early for a time after 2262, or where a mirror has skipped removed messages.
		return c.searchByTime(ctx, name, t, m.Seq+1)
	}
	return jetstream.StreamPosition{Seq: m.Seq, Time: m.Time}, err
}

// searchByTime is Since as a binary search over the sequences from low on.
func (c *Conn) searchByTime(ctx context.Context, name string, t time.Time, low uint64) (jetstream.StreamPosition, error) {
	info, err := c.Info(ctx, name)
	if err != nil {
		return jetstream.StreamPosition{}, err
	}
	var first jetstream.StreamPosition
	for high := info.Last; low <= high; {
		middle := low + (high-low)/2
		switch found, err := c.Find(ctx, name, ">", middle); {
		case errors.Is(err, jetstream.ErrNoMessage):
			high = middle - 1
		case err != nil:
			return jetstream.StreamPosition{}, err
		case time.Unix(0, found.Time).Before(t):
			low = found.Seq + 1
		default:
			first, high = found, middle-1
		}
	}
	if first.Seq == 0 {
		return first, jetstream.ErrNoMessage
	}
	return first, nil
}

// read answers a query with one request where that is safe.
//
// The answer to that request holds the message in base64, so it can exceed
// max_payload. A server passes such an answer to its clients and along routes,
// but a leaf node that receives one closes its link. So where a leaf link may
// lie on the way, a consumer delivers the message, at its own size. The host's
// own messages are small enough for the request.
func (c *Conn) read(ctx context.Context, q query) (jetstream.Message, error) {
	if jetstream.IsPrivate(q.filter) || !c.mayCrossLeafLink(q.stream) {
		return c.get(ctx, q)
	}
	info, err := c.Info(ctx, q.stream)
	if err != nil {
		return jetstream.Message{}, err
	}
	const envelope = 16 << 10 // the subject, and the JSON around the message
	onlyOwnMessages := len(info.Subjects) == 1 && jetstream.IsPrivate(info.Subjects[0])
	if onlyOwnMessages || int64(info.MaxSize/3*4+envelope) <= c.NC.MaxPayload() {
		return c.get(ctx, q)
	}
	m, err := c.lookUp(ctx, q, &info)
	if errors.Is(err, jetstream.ErrDenied) || hasCode(err, codeTooManyConsumers) {
		// Consumers on a sink are optional, and the request works for all but the largest messages.
		return c.get(ctx, q)
	}
	return m, err
}

// mayCrossLeafLink reports whether a stream is kept outside the cluster that the connection goes to.
func (c *Conn) mayCrossLeafLink(name string) bool {
	_, elsewhere := c.inOtherCluster.Load(name)
	return !c.serverHasJetStream() || c.domain != c.NC.ConnectedDomain() || elsewhere
}

// get asks the leader. The client's own calls prefer a direct get, which any replica may answer.
func (c *Conn) get(ctx context.Context, q query) (jetstream.Message, error) {
	request := map[string]any{"next_by_subj": q.filter, "seq": q.from}
	switch {
	case q.last:
		request = map[string]any{"last_by_subj": q.filter}
	case q.from == 0:
		request = map[string]any{"next_by_subj": q.filter, "start_time": q.since}
	}
	var reply struct {
		Message struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Header  []byte    `json:"hdrs"`
			Data    []byte    `json:"data"`
			Time    time.Time `json:"time"`
		} `json:"message"`
	}
	if err := c.request(ctx, "STREAM.MSG.GET."+q.stream, request, &reply); err != nil {
		return jetstream.Message{}, err
	}
	m := &reply.Message
	header, _ := nats.DecodeHeadersMsg(m.Header) // a consumer, too, delivers such a message without headers
	return jetstream.Message{Subject: m.Subject, Header: headerOf(header), Data: m.Data, Seq: m.Seq, Time: m.Time.UnixNano()}, nil
}
