package natsclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

const (
	pullLife  = time.Minute
	heartbeat = 2 * time.Second
)

// feed pulls from a consumer of its own that takes no acknowledgements.
//
// Such a consumer never delivers twice, so the feed has to notice a message
// lost on the way, and end. The client's ordered consumer sees a gap only when
// a later message comes; this one also checks the count in each heartbeat. It
// leaves the restart to its reader, which must look for removed input first.
type feed struct {
	conn        *Conn
	name        string // of the consumer
	consumer    string // STREAM.NAME
	inbox       string
	sub         *nats.Subscription
	batch       int  // the most messages that a pull may ask for
	own         bool // it reads the host's own subjects
	reconnects  uint64
	news        chan struct{}
	unannounced atomic.Bool // something has come that news has not told of

	mu        sync.Mutex
	from      uint64
	delivered uint64
	ack       []byte // how the deliveries' reply subjects start
	queue     []jetstream.Message
	owed      int    // bytes asked for and neither delivered nor given up
	least     int    // that a pull must ask for, to fit the messages that have been met
	behind    uint64 // at least so many bytes were pending at the last delivery
	pulled    bool
	err       error
}

// Consume implements [stream.Broker].
func (c *Conn) Consume(ctx context.Context, name string, filters []string, from uint64) (jetstream.Consumer, error) {
	// The host's own subjects stay readable on a full disk, so that it can still say what is wrong.
	own := len(filters) > 0 && jetstream.IsPrivate(filters[0])
	if err := c.DiskTrouble(); err != nil && !own {
		return nil, err
	}
	reconnects := c.NC.Stats().Reconnects
	made, err := c.createConsumer(ctx, name, natsjs.ConsumerConfig{
		DeliverPolicy: natsjs.DeliverByStartSequencePolicy, OptStartSeq: from, FilterSubjects: filters,
	})
	if err != nil {
		return nil, err
	}
	f := &feed{
		conn:       c,
		name:       made.Name,
		inbox:      c.denials.inboxPrefix + made.Name,
		consumer:   name + "." + made.Name,
		batch:      cmp.Or(made.Config.MaxRequestBatch, mostPull),
		own:        own,
		reconnects: reconnects,
		news:       make(chan struct{}, 1),
		from:       from,
	}
	if f.sub, err = c.NC.Subscribe(f.inbox, f.receive); err != nil {
		return nil, err
	}
	c.feeds.Store(f.name, f)
	// The pulls bound what can be pending. The first one shows whether pulling is allowed.
	err = errors.Join(f.sub.SetPendingLimits(-1, -1), c.within(ctx, requestTimeout, []string{f.pullSubject()}, func(ctx context.Context) error {
		return untilConsumerAnswers(ctx, f.firstPull)
	}))
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *feed) pullSubject() string { return f.conn.APISubject("CONSUMER.MSG.NEXT." + f.consumer) }

// firstPull asks for one message without waiting, which is always answered.
func (f *feed) firstPull(ctx context.Context) error {
	if err := f.conn.NC.PublishRequest(f.pullSubject(), f.sub.Subject, []byte(`{"batch":1,"no_wait":true}`)); err != nil {
		return err
	}
	select {
	case <-f.news:
	case <-ctx.Done():
		return ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if errors.Is(f.err, errNoConsumer) {
		f.err = nil
		return errNoConsumer
	}
	return nil
}

func (f *feed) Read(ctx context.Context) ([]jetstream.Message, error) {
	const patience = 2*heartbeat + time.Second
	var silence *time.Timer
	for {
		if messages, err := f.take(); len(messages) > 0 || err != nil {
			return messages, err
		}
		if silence == nil {
			silence = time.NewTimer(patience)
		}
		select {
		case <-f.news:
			silence.Reset(patience)
		case <-silence.C:
			return nil, errors.New("the consumer sends no heartbeats")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// take returns what has come, and asks for more.
func (f *feed) take() ([]jetstream.Message, error) {
	if err := f.conn.DiskTrouble(); err != nil && !f.own {
		return nil, err
	}
	f.mu.Lock()
	usual := f.conn.pulls.size(f)
	messages, err, size := f.queue, f.err, max(usual, f.least)
	if len(messages) > 0 {
		if f.behind == 0 && !jetstream.IsPrivate(messages[len(messages)-1].Subject) {
			f.conn.pulls.caughtUp(f)
		}
		f.queue = make([]jetstream.Message, 0, len(messages)+len(messages)/4)
		err = nil
	}
	pull := f.err == nil && f.owed <= usual/2 // pulls that were enlarged for large messages do not overlap
	backlog, filled := f.behind > 0, f.behind > uint64(max(f.owed, 0)+size)
	if pull {
		f.owed, f.pulled = f.owed+size, true
	}
	f.mu.Unlock()

	if pull {
		f.pull(size, backlog, filled)
	}
	if len(messages) == 0 && err == nil && f.conn.NC.Stats().Reconnects != f.reconnects {
		err = errors.New("the connection was lost")
	}
	return messages, err
}

// pull asks for more. An expiry and heartbeats each make the server
// read its clock for every message, so a pull that the backlog will fill has neither.
// If the backlog is removed, the silence ends the feed.
func (f *feed) pull(size int, backlog, filled bool) {
	if backlog {
		f.conn.pulls.askedForBacklog()
	}
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d`, f.batch, size)
	if !filled {
		request = fmt.Appendf(request, `,"expires":%d,"idle_heartbeat":%d`, pullLife, heartbeat)
	}
	if err := f.conn.NC.PublishRequest(f.pullSubject(), f.sub.Subject, append(request, '}')); err != nil {
		f.fail(err)
	}
}

func (f *feed) fail(err error) {
	f.mu.Lock()
	f.err = err
	f.mu.Unlock()
	f.signal()
}

func (f *feed) signal() { wakeup.Send(f.news) }

// delivery is a message or a status from the consumer.
type delivery struct {
	subject string
	reply   []byte // empty for a status
	header  nats.Header
	data    []byte
	size    int // as the server counts it against a pull
}

// receive takes what the tap has left to the client.
func (f *feed) receive(m *nats.Msg) {
	if err := fatal.Guard(func() error {
		f.accept(&delivery{m.Subject, []byte(m.Reply), m.Header, m.Data, m.Size()})
		return nil
	}); err != nil {
		f.fail(err)
	}
	if f.unannounced.Swap(false) {
		f.signal()
	}
}

func (f *feed) accept(d *delivery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 {
		f.unannounced.Store(true)
	}
	switch {
	case f.err != nil:
	case len(d.reply) == 0:
		f.err = f.status(d.header)
	default:
		f.err = f.message(d)
	}
}

var errLostOnTheWay = errors.New("a message was lost on its way from the consumer")

func (f *feed) message(d *delivery) error {
	if f.delivered++; f.delivered == 1 {
		_, prefix := splitAck(d.reply)
		f.ack = bytes.Clone(prefix)
	}
	rest, ours := bytes.CutPrefix(d.reply, f.ack)
	seq, rest := cutNumber(rest)
	count, rest := cutNumber(rest)
	stored, rest := cutNumber(rest)
	if !ours || len(rest) == 0 || count != f.delivered {
		return errLostOnTheWay
	}
	if f.pulled {
		f.owed -= d.size
	}
	pending, _ := cutNumber(rest)
	f.behind = pending * uint64(len(f.ack)) // the server counts each one's reply subject
	// A replica that trails starts earlier than it was asked to.
	if seq >= f.from {
		f.queue = append(f.queue, jetstream.Message{Subject: d.subject, Header: headerOf(d.header), Data: d.data, Seq: seq, Time: int64(stored)})
	}
	return nil
}

func (f *feed) status(h nats.Header) error {
	const tooLarge = "Message Size Exceeds MaxBytes"
	code, description := h.Get("Status"), h.Get("Description")
	switch {
	case code == "100":
		if count, err := strconv.ParseUint(h.Get("Nats-Last-Consumer"), 10, 64); err == nil && count > f.delivered {
			return errLostOnTheWay
		}
	case code == "404", code == "408", code == "409" && (description == tooLarge || description == "Batch Completed"):
		unused, _ := strconv.Atoi(h.Get("Nats-Pending-Bytes"))
		if f.owed -= unused; description == tooLarge {
			f.least = max(f.least, min(2*unused, unused+mostPull))
		}
	default:
		return consumerEnded(h)
	}
	return nil
}

func (f *feed) Close() {
	f.fail(errors.New("the feed is closed")) // so that it keeps nothing that is still on its way
	f.conn.feeds.Delete(f.name)
	_ = f.sub.Unsubscribe() // fails only on a closed connection
	f.conn.deleteConsumer(f.consumer, f.sub.Subject)
}

// A delivery's reply subject is $JS.ACK, a domain and an account in the longer
// form, then stream, consumer, deliveries, sequence, count, time and more. The
// client's Metadata would allocate for each message.

// splitAck returns the consumer's name, and the part before the sequence, which is the same for all its deliveries.
func splitAck(subject []byte) (consumer, prefix []byte) {
	const shortTokens = 9
	tokens, before := bytes.Split(subject, []byte(".")), 5
	if len(tokens) > shortTokens {
		before += 2
	}
	if len(tokens) < before+4 || !bytes.HasPrefix(subject, []byte("$JS.ACK.")) {
		return nil, nil
	}
	return tokens[before-2], subject[:len(bytes.Join(tokens[:before], []byte(".")))+1]
}

// cutNumber reads digits, and returns what follows the byte after them, or nil if there is none.
func cutNumber(text []byte) (n uint64, rest []byte) {
	for i, c := range text {
		if c-'0' > 9 {
			return n, text[i+1:]
		}
		n = n*10 + uint64(c-'0')
	}
	return n, nil
}

// headerOf sorts by name, so that a plugin sees the same bytes at every reading.
func headerOf(h nats.Header) jetstream.Header {
	if len(h) == 0 {
		return nil
	}
	header := make(jetstream.Header, 0, len(h))
	for name, values := range h {
		for _, value := range values {
			header = append(header, jetstream.Field{Name: name, Value: value})
		}
	}
	slices.SortStableFunc(header, func(a, b jetstream.Field) int { return strings.Compare(a.Name, b.Name) })
	return header
}
