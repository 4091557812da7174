package broker

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/stream"
)

// lookup is a consumer that answers a query.
//
// It may be on a replica that trails, so having nothing to deliver proves
// nothing. Its heartbeats tell how far it has looked, and it answers only once
// that reaches the last sequence that the stream's leader has named.
type lookup struct {
	conn     *Conn
	consumer string // STREAM.NAME
	sub      *nats.Subscription

	created    int64  // of the stream
	reconnects uint64 // of the connection, when the lookup was made
	from       uint64
	through    uint64 // it has delivered every match from `from` up to here
	delivered  uint64
	pulling    bool
}

// lookUp answers a query through a consumer. info must be fresh.
func (c *Conn) lookUp(ctx context.Context, q query, info *stream.Info) (m stream.Message, err error) {
	if info.Msgs == 0 || q.from > info.Last {
		return m, stream.ErrNoMessage
	}
	l := c.lookups.take(q, info)
	isNew := l == nil
	if isNew {
		if l, err = c.newLookup(ctx, q, info); err != nil {
			return m, err
		}
	}
	answer := func(ctx context.Context) (err error) {
		m, err = l.answer(ctx, q, info.Last)
		return err
	}
	err = c.within(ctx, requestTimeout, []string{l.pullSubject()}, func(ctx context.Context) error {
		if isNew {
			return untilConsumerAnswers(ctx, answer)
		}
		return answer(ctx)
	})
	if err != nil || m.Seq != 0 {
		l.close()
		return m, err
	}
	c.lookups.keep(q, l)
	return m, stream.ErrNoMessage
}

func (c *Conn) newLookup(ctx context.Context, q query, info *stream.Info) (*lookup, error) {
	config := jetstream.ConsumerConfig{HeadersOnly: q.stampOnly}
	if q.filter != ">" {
		config.FilterSubject = q.filter
	}
	switch {
	case q.last:
		config.DeliverPolicy = jetstream.DeliverLastPolicy
	case q.from == 0:
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &q.since
	default:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, q.from
	}
	l := &lookup{conn: c, created: info.Created, reconnects: c.NC.Stats().Reconnects, from: q.from}
	made, err := c.createConsumer(ctx, q.stream, config)
	if err != nil {
		return nil, err
	}
	l.consumer = q.stream + "." + made.Name
	l.sub, err = c.NC.SubscribeSync(c.NC.NewInbox())
	return l, err
}

func (l *lookup) pullSubject() string { return l.conn.APISubject("CONSUMER.MSG.NEXT." + l.consumer) }

// answer returns the message that q asks for, or one without a sequence if there is none up to last.
func (l *lookup) answer(ctx context.Context, q query, last uint64) (found stream.Message, err error) {
	// A pull is short, since its heartbeats go on after the answer. A busy server needs longer ones to send any.
	const beat = 5 * time.Millisecond
	for life := 4 * beat; l.through < last && (found.Seq == 0 || q.last); {
		if !l.pulling {
			request := fmt.Appendf(nil, `{"batch":1,"expires":%d,"idle_heartbeat":%d}`, life, beat)
			if err := l.conn.NC.PublishRequest(l.pullSubject(), l.sub.Subject, request); err != nil {
				return found, err
			}
			l.pulling, life = true, min(2*life, time.Second)
		}
		m, err := l.sub.NextMsgWithContext(ctx)
		if err != nil {
			return found, err
		}
		if m.Reply == "" {
			if err := l.status(m.Header); err != nil {
				return found, err
			}
			continue
		}
		meta, err := m.Metadata()
		if l.delivered++; err != nil || meta.Sequence.Consumer != l.delivered {
			return found, errLostOnTheWay
		}
		l.pulling, l.through = false, meta.Sequence.Stream
		if l.through >= q.from { // a replica that trails starts earlier than it was asked to
			found = stream.Message{Subject: m.Subject, Header: headerOf(m.Header), Data: m.Data, Seq: l.through, Time: meta.Timestamp.UnixNano()}
		}
	}
	return found, nil
}

func (l *lookup) status(h nats.Header) error {
	switch h.Get("Status") {
	case "100":
		if h.Get("Nats-Last-Consumer") != strconv.FormatUint(l.delivered, 10) {
			return nil // a message is still on its way
		}
		l.through, _ = strconv.ParseUint(h.Get("Nats-Last-Stream"), 10, 64) // without it, the query times out
	case "408":
		l.pulling = false
	default:
		l.pulling = false
		if l.delivered > 0 {
			return errLostOnTheWay // trying again would pass over what it has delivered
		}
		return consumerEnded(h)
	}
	return nil
}

func (l *lookup) close() {
	_ = l.sub.Unsubscribe() // fails only on a closed connection
	l.conn.deleteConsumer(l.consumer, l.sub.Subject)
}

const (
	lookupIdleLife  = 5 * time.Second
	mostIdleLookups = 64
)

// idleLookups keeps the lookups that found nothing. The reader of a silent source
// asks again up to ten times a second, and on a cluster each new consumer is a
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
func (p *idleLookups) take(q query, info *stream.Info) *lookup {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := lookupKey{q.stream, q.filter}
	l, ok := p.idle[key]
	if !ok || !q.stampOnly || q.from < l.from || q.from > l.through+1 ||
		l.created != info.Created || l.through > info.Last || l.reconnects != l.conn.NC.Stats().Reconnects {
		return nil
	}
	l.expiry.Stop()
	delete(p.idle, key)
	l.from = q.from // it is about to pass over any match before that
	return l.lookup
}

// keep holds on to a lookup that has found nothing for q, or closes it.
func (p *idleLookups) keep(q query, l *lookup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := lookupKey{q.stream, q.filter}
	if _, taken := p.idle[key]; taken || !q.stampOnly || q.from == 0 || len(p.idle) >= mostIdleLookups {
		l.close()
		return
	}
	if p.idle == nil {
		p.idle = map[lookupKey]idleLookup{}
	}
	p.idle[key] = idleLookup{l, time.AfterFunc(lookupIdleLife, func() {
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
