package natsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// lookup is a consumer that answers a query.
//
// It may be on a replica that lags, so having nothing to deliver proves nothing.
// Its heartbeats tell how far it has scanned. It reports that there is no match only
// once that has reached the last sequence that the stream's leader has reported.
type lookup struct {
	conn     *Conn
	consumer string // STREAM.NAME
	sub      *nats.Subscription

	created    int64  // of the stream
	reconnects uint64 // of the connection, when the lookup was made
	from       uint64
	through    uint64 // it has scanned this far, and found no match from `from` on
	delivered  uint64
	batch      uint64 // the most messages that a pull may ask for
	pending    uint64 // messages that the last pull may still bring
}

// maxSkipped is how many headers a lookup without a filter reads to reach a sequence, in place of a new lookup.
const maxSkipped = 1000

// lookUp answers a query through a consumer. info must be fresh.
func (c *Conn) lookUp(ctx context.Context, q query, info *jetstream.Info) (m jetstream.Message, err error) {
	if info.Msgs == 0 || q.from > info.Last {
		return m, jetstream.ErrNoMessage
	}
	l := c.lookups.take(q, info)
	if l == nil {
		l, err = c.newLookup(ctx, q, info)
		if err != nil {
			return m, err
		}
	}
	err = c.within(ctx, requestTimeout, []string{l.pullSubject()}, func(ctx context.Context) (err error) {
		m, err = l.answer(ctx, q, info.Last)
		return err
	})
	switch {
	case err == nil && m.Seq == 0:
		c.lookups.keep(q, l)
		return m, jetstream.ErrNoMessage
	case err == nil && q.filter == ">" && l.pending == 0:
		l.from = m.Seq + 1
		c.lookups.keep(q, l)
	default:
		l.close()
	}
	return m, err
}

func (c *Conn) newLookup(ctx context.Context, q query, info *jetstream.Info) (*lookup, error) {
	config := natsjs.ConsumerConfig{HeadersOnly: q.positionOnly}
	if q.filter != ">" {
		config.FilterSubject = q.filter
	}
	switch {
	case q.last:
		config.DeliverPolicy = natsjs.DeliverLastPolicy
	case q.from == 0:
		config.DeliverPolicy, config.OptStartTime = natsjs.DeliverByStartTimePolicy, &q.since
	default:
		config.DeliverPolicy, config.OptStartSeq = natsjs.DeliverByStartSequencePolicy, q.from
	}
	l := &lookup{conn: c, created: info.Created, reconnects: c.NC.Stats().Reconnects, from: q.from}
	made, err := c.createConsumer(ctx, q.stream, config)
	if err != nil {
		return nil, err
	}
	l.consumer, l.batch = q.stream+"."+made.Name, uint64(cmp.Or(made.Config.MaxRequestBatch, maxSkipped))
	l.sub, err = c.NC.SubscribeSync(c.NC.NewInbox())
	return l, err
}

func (l *lookup) pullSubject() string { return l.conn.APISubject("CONSUMER.MSG.NEXT." + l.consumer) }

// A pull is short, since its heartbeats go on after the answer. A busy server needs longer ones to send any.
const lookupHeartbeat, shortestLookupPull, longestLookupPull = 5 * time.Millisecond, 20 * time.Millisecond, time.Second

// answer returns the message that q asks for, or one without a sequence if there is none up to last.
func (l *lookup) answer(ctx context.Context, q query, last uint64) (found jetstream.Message, err error) {
	life := shortestLookupPull
	step := func(ctx context.Context) error {
		if l.pending == 0 {
			if err := l.pull(q, life); err != nil {
				return err
			}
			life = min(2*life, longestLookupPull)
		}
		m, err := l.receive(ctx)
		if m.Seq >= max(q.from, 1) { // a lookup that is used again starts earlier, as does a replica that trails
			found = m
		}
		return err
	}
	if l.through == 0 {
		err = untilConsumerAnswers(ctx, func(ctx context.Context) error {
			l.pending = 0
			return step(ctx)
		})
	}
	for err == nil && l.through < last && (found.Seq == 0 || q.last) {
		err = step(ctx)
	}
	return found, err
}

func (l *lookup) pull(q query, life time.Duration) error {
	l.pending = 1
	if l.through > 0 && l.through < q.from && q.filter == ">" {
		l.pending = min(q.from-l.through, l.batch)
	}
	request := fmt.Appendf(nil, `{"batch":%d,"expires":%d,"idle_heartbeat":%d}`, l.pending, life, lookupHeartbeat)
	return l.conn.NC.PublishRequest(l.pullSubject(), l.sub.Subject, request)
}

// receive waits for what the consumer sends next. For a status, the message has no sequence.
func (l *lookup) receive(ctx context.Context) (jetstream.Message, error) {
	m, err := l.sub.NextMsgWithContext(ctx)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return jetstream.Message{}, errNoConsumer
	case err != nil:
		return jetstream.Message{}, err
	case m.Reply == "":
		return jetstream.Message{}, l.status(m.Header)
	}
	l.delivered++
	meta, err := m.Metadata()
	if err != nil || meta.Sequence.Consumer != l.delivered {
		return jetstream.Message{}, errDeliveryLost
	}
	l.pending, l.through = max(l.pending, 1)-1, meta.Sequence.Stream
	return jetstream.Message{Subject: m.Subject, Header: headerOf(m.Header), Data: m.Data, Seq: l.through,
		Time: meta.Timestamp.UnixNano()}, nil
}

func (l *lookup) status(h nats.Header) error {
	switch h.Get("Status") {
	case "100":
		if h.Get("Nats-Last-Consumer") != strconv.FormatUint(l.delivered, 10) {
			return nil // a message is still on its way
		}
		l.through, _ = strconv.ParseUint(h.Get("Nats-Last-Stream"), 10, 64) // without it, the query times out
	case "408":
		l.pending = 0
	default:
		return consumerEnded(h)
	}
	return nil
}

func (l *lookup) close() {
	_ = l.sub.Unsubscribe() // fails only on a closed connection
	l.conn.deleteConsumer(l.consumer, l.sub.Subject)
}

const (
	lookupIdleTimeout = 5 * time.Second
	maxIdleLookups    = 64
)

// idleLookups keeps the lookups that can answer a later question. The reader of a
// silent source asks up to ten times a second whether a message has come, and whether
// the one at its position is still the same. On a cluster, each new consumer is a
// write to the metadata of all servers.
type idleLookups struct {
	mu   sync.Mutex
	idle map[lookupKey]idleLookup
}

type lookupKey struct{ stream, filter string }

type idleLookup struct {
	*lookup
	expiry *time.Timer
}

// take returns a lookup that can go on to answer q, or nil.
func (p *idleLookups) take(q query, info *jetstream.Info) *lookup {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := lookupKey{q.stream, q.filter}
	l, ok := p.idle[key]
	reach := uint64(1)
	if q.filter == ">" {
		reach = maxSkipped
	}
	if !ok || !q.positionOnly || q.from < l.from || q.from > l.through+reach ||
		l.created != info.Created || l.through > info.Last || l.reconnects != l.conn.NC.Stats().Reconnects {
		return nil
	}
	l.expiry.Stop()
	delete(p.idle, key)
	l.from = q.from // it is about to pass over any match before that
	return l.lookup
}

// keep holds on to a lookup that has answered q, in place of any earlier one for its filter, or closes it.
func (p *idleLookups) keep(q query, l *lookup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := lookupKey{q.stream, q.filter}
	earlier, replaces := p.idle[key]
	if !q.positionOnly || q.from == 0 || !replaces && len(p.idle) >= maxIdleLookups {
		l.close()
		return
	}
	if replaces {
		earlier.expiry.Stop()
		earlier.close()
	}
	if p.idle == nil {
		p.idle = map[lookupKey]idleLookup{}
	}
	p.idle[key] = idleLookup{l, time.AfterFunc(lookupIdleTimeout, func() {
		guarded(l.conn.log, "close an idle consumer", func() { p.expire(key, l) })
	})}
}

func (p *idleLookups) expire(key lookupKey, l *lookup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle[key].lookup == l {
		delete(p.idle, key)
		l.close()
	}
}

func (p *idleLookups) closeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.idle {
		l.expiry.Stop()
		l.close()
	}
	clear(p.idle)
}
