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
	pullExpiry = time.Minute
	heartbeat  = 2 * time.Second
	// After longestSilence without a message or a heartbeat, a consumer counts as lost.
	longestSilence = 2*heartbeat + time.Second
)

// pullConsumer reads a stream through an ephemeral pull consumer without acknowledgements.
//
// Such a consumer never redelivers, so a lost message must be detected here. The
// client's ordered consumer sees a gap only when a later message arrives. This one
// also checks the delivery count in each heartbeat. After a gap it fails and does
// not restart, because its caller must first check whether input has been removed.
type pullConsumer struct {
	conn       *Conn
	name       string // of the consumer
	fullName   string // STREAM.NAME
	inbox      string
	sub        *nats.Subscription
	batch      int  // the most messages that a pull may ask for
	private    bool // it reads the host's own subjects
	reconnects uint64
	wake       chan struct{}
	silence    *time.Timer
	needsWake  atomic.Bool // the queue has changed, and wake has not been signalled yet

	mu           sync.Mutex
	from         uint64
	delivered    uint64
	ack          []byte // the common prefix of the deliveries' reply subjects
	queue        []jetstream.Message
	pendingBytes int    // requested, and neither delivered nor expired
	minPull      int    // the size that a pull needs for the largest messages seen so far
	backlogBytes uint64 // a lower bound on what the stream still held at the last delivery
	pulled       bool
	err          error
}

// Consume implements [jetstream.Broker].
func (c *Conn) Consume(ctx context.Context, name string, filters []string, from uint64) (jetstream.Consumer, error) {
	// The host's own subjects stay readable on a full disk, so that it can still say what is wrong.
	private := len(filters) > 0 && jetstream.IsPrivate(filters[0])
	if err := c.DiskTrouble(); err != nil && !private {
		return nil, err
	}
	reconnects := c.NC.Stats().Reconnects
	made, err := c.createConsumer(ctx, name, natsjs.ConsumerConfig{
		DeliverPolicy: natsjs.DeliverByStartSequencePolicy, OptStartSeq: from, FilterSubjects: filters,
	})
	if err != nil {
		return nil, err
	}
	pc := &pullConsumer{
		conn:       c,
		name:       made.Name,
		inbox:      c.denials.inboxPrefix + made.Name,
		fullName:   name + "." + made.Name,
		batch:      cmp.Or(made.Config.MaxRequestBatch, maxPullBytes),
		private:    private,
		reconnects: reconnects,
		wake:       make(chan struct{}, 1),
		silence:    time.NewTimer(longestSilence),
		from:       from,
	}
	pc.sub, err = c.NC.Subscribe(pc.inbox, pc.receive)
	if err != nil {
		return nil, err
	}
	c.pullConsumers.Store(pc.name, pc)
	// The size of the pulls bounds what can be pending. The first pull shows whether pulling is allowed.
	err = errors.Join(pc.sub.SetPendingLimits(-1, -1),
		c.within(ctx, requestTimeout, []string{pc.pullSubject()}, func(ctx context.Context) error {
			return untilConsumerAnswers(ctx, pc.firstPull)
		}))
	if err != nil {
		pc.Close()
		return nil, err
	}
	return pc, nil
}

func (pc *pullConsumer) pullSubject() string {
	return pc.conn.APISubject("CONSUMER.MSG.NEXT." + pc.fullName)
}

// firstPull asks for one message without waiting, which is always answered.
func (pc *pullConsumer) firstPull(ctx context.Context) error {
	if err := pc.conn.NC.PublishRequest(pc.pullSubject(), pc.sub.Subject, []byte(`{"batch":1,"no_wait":true}`)); err != nil {
		return err
	}
	select {
	case <-pc.wake:
	case <-ctx.Done():
		return ctx.Err()
	}
	pc.mu.Lock()
	defer pc.mu.Unlock()
	if errors.Is(pc.err, errNoConsumer) {
		pc.err = nil
		return errNoConsumer
	}
	return nil
}

func (pc *pullConsumer) Read(ctx context.Context) ([]jetstream.Message, error) {
	for {
		if messages, err := pc.take(); len(messages) > 0 || err != nil {
			return messages, err
		}
		pc.silence.Reset(longestSilence)
		select {
		case <-pc.wake:
		case <-pc.silence.C:
			return nil, errors.New("the consumer sends no heartbeats")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// take returns the messages that have arrived, and sends another pull if one is due.
func (pc *pullConsumer) take() ([]jetstream.Message, error) {
	if err := pc.conn.DiskTrouble(); err != nil && !pc.private {
		return nil, err
	}
	pc.mu.Lock()
	usual := pc.conn.pulls.size(pc)
	messages, err, size := pc.queue, pc.err, max(usual, pc.minPull)
	if len(messages) > 0 {
		if pc.backlogBytes == 0 && !jetstream.IsPrivate(messages[len(messages)-1].Subject) {
			pc.conn.pulls.caughtUp(pc)
		}
		pc.queue = make([]jetstream.Message, 0, len(messages)+len(messages)/4)
		err = nil
	}
	pull := pc.err == nil && pc.pendingBytes <= usual/2 // pulls that were enlarged for large messages do not overlap
	backlog, filled := pc.backlogBytes > 0, pc.backlogBytes > uint64(max(pc.pendingBytes, 0)+size)
	if pull {
		pc.pendingBytes, pc.pulled = pc.pendingBytes+size, true
	}
	pc.mu.Unlock()

	if pull {
		pc.pull(size, backlog, filled)
	}
	if len(messages) == 0 && err == nil && pc.conn.NC.Stats().Reconnects != pc.reconnects {
		err = errors.New("the connection was lost")
	}
	return messages, err
}

// pull requests more messages. An expiry and heartbeats each make the server read
// its clock for every message, so a pull that the backlog is sure to fill has neither.
// If the backlog is then removed, Read times out.
func (pc *pullConsumer) pull(size int, backlog, filled bool) {
	if backlog {
		pc.conn.pulls.askedForBacklog(pc, size)
	}
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d`, pc.batch, size)
	if !filled {
		request = fmt.Appendf(request, `,"expires":%d,"idle_heartbeat":%d`, pullExpiry, heartbeat)
	}
	if err := pc.conn.NC.PublishRequest(pc.pullSubject(), pc.sub.Subject, append(request, '}')); err != nil {
		pc.fail(err)
	}
}

func (pc *pullConsumer) fail(err error) {
	pc.mu.Lock()
	pc.err = err
	pc.mu.Unlock()
	pc.signal()
}

func (pc *pullConsumer) signal() { wakeup.Send(pc.wake) }

// delivery is a message or a status from the consumer.
type delivery struct {
	subject string
	reply   []byte // empty for a status
	header  nats.Header
	data    []byte
	size    int // as the server counts it against a pull
}

// receive handles the messages that fastPathConn has left to the client.
func (pc *pullConsumer) receive(m *nats.Msg) {
	if err := fatal.Guard(func() error {
		pc.accept(&delivery{m.Subject, []byte(m.Reply), m.Header, m.Data, m.Size()})
		return nil
	}); err != nil {
		pc.fail(err)
	}
	if pc.needsWake.Swap(false) {
		pc.signal()
	}
}

func (pc *pullConsumer) accept(d *delivery) {
	pc.mu.Lock()
	defer pc.mu.Unlock()
	if len(pc.queue) == 0 {
		pc.needsWake.Store(true)
	}
	switch {
	case pc.err != nil:
	case len(d.reply) == 0:
		pc.err = pc.status(d.header)
	default:
		pc.err = pc.message(d)
	}
}

var errDeliveryLost = errors.New("a message was lost on its way from the consumer")

func (pc *pullConsumer) message(d *delivery) error {
	pc.delivered++
	if pc.delivered == 1 {
		_, prefix := splitAck(d.reply)
		pc.ack = bytes.Clone(prefix)
	}
	rest, ours := bytes.CutPrefix(d.reply, pc.ack)
	seq, rest := cutNumber(rest)
	count, rest := cutNumber(rest)
	stored, rest := cutNumber(rest)
	if !ours || len(rest) == 0 || count != pc.delivered {
		return errDeliveryLost
	}
	if pc.pulled {
		pc.pendingBytes -= d.size
	}
	pending, _ := cutNumber(rest)
	pc.backlogBytes = pending * uint64(len(pc.ack)) // the server counts each one's reply subject
	// A replica that lags can start earlier than it was asked to.
	if seq >= pc.from {
		pc.queue = append(pc.queue, jetstream.Message{Subject: d.subject, Header: headerOf(d.header), Data: d.data, Seq: seq,
			Time: int64(stored)})
	}
	return nil
}

func (pc *pullConsumer) status(h nats.Header) error {
	const tooLarge = "Message Size Exceeds MaxBytes"
	code, description := h.Get("Status"), h.Get("Description")
	switch {
	case code == "100":
		if count, err := strconv.ParseUint(h.Get("Nats-Last-Consumer"), 10, 64); err == nil && count > pc.delivered {
			return errDeliveryLost
		}
	case code == "404", code == "408", code == "409" && (description == tooLarge || description == "Batch Completed"):
		unused, _ := strconv.Atoi(h.Get("Nats-Pending-Bytes"))
		pc.pendingBytes -= unused
		if description == tooLarge {
			pc.minPull = max(pc.minPull, min(2*unused, unused+maxPullBytes))
		}
	default:
		return consumerEnded(h)
	}
	return nil
}

func (pc *pullConsumer) Close() {
	pc.fail(errors.New("the consumer is closed")) // messages that are still in flight are then dropped
	pc.conn.pullConsumers.Delete(pc.name)
	_ = pc.sub.Unsubscribe() // fails only on a closed connection
	pc.conn.deleteConsumer(pc.fullName, pc.sub.Subject)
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
