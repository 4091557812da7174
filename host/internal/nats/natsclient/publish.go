package natsclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Publish implements [jetstream.Broker].
//
// A stream that republishes passes a message's headers on, and another stream
// refuses a copy that expects to be stored in this one. So only the host's own
// messages name their stream, and for the others the answer is checked.
func (c *Conn) Publish(ctx context.Context, name string, msgs ...jetstream.Message) (uint64, error) {
	if err := c.completeBatches(ctx, name); err != nil {
		return 0, err
	}
	return c.exchange(ctx, name, msgs, func(_ int, m *nats.Msg) bool {
		if jetstream.IsPrivate(m.Subject) {
			m.Header.Set(natsjs.ExpectedStreamHeader, name)
		}
		m.Subject = c.PublishSubject(m.Subject)
		return true
	})
}

// PublishSubject returns where to publish a message so that it is stored under a subject. The subjects of buckets do not pass into
// another domain or account, except under the prefix of its API.
func (c *Conn) PublishSubject(subject string) string {
	if strings.HasPrefix(subject, "$KV.") && c.apiPrefix != natsjs.DefaultAPIPrefix {
		return c.apiPrefix + subject
	}
	return subject
}

// PublishAtomic implements [jetstream.Broker].
//
// The batch headers are set here, and not with jetstreamext.PublishMsgBatch of
// orbit.go (v0.4.0). That function copies each message's headers, by default waits a
// round trip after the first message, and takes no context for that wait. It would
// replace only tryBatch, because Publish needs exchange anyway.
func (c *Conn) PublishAtomic(ctx context.Context, name string, msgs []jetstream.Message) (uint64, error) {
	if err := c.completeBatches(ctx, name); err != nil {
		return 0, err
	}
	if err := c.checkStorage(ctx, name, msgs); err != nil {
		return 0, err
	}
	b := &sentBatch{msgs: msgs}
	seq, err := c.sendBatch(ctx, name, b)
	if err != nil && !errors.Is(err, jetstream.ErrRefused) && !errors.Is(err, jetstream.ErrConflict) &&
		!errors.Is(err, jetstream.ErrDenied) {
		b.msgs = slices.Clone(msgs)
		c.batchGuard(name).noteUnanswered(b)
	}
	return seq, err
}

// TakesBatch implements [jetstream.Broker].
//
// It sends the last message of such a batch alone. The server refuses that as too large if it is, and otherwise as incomplete.
func (c *Conn) TakesBatch(ctx context.Context, name, subject string, messages int) (bool, error) {
	_, err := c.exchange(ctx, name, []jetstream.Message{{Subject: subject}}, func(_ int, m *nats.Msg) bool {
		m.Header.Set(batchIDHeader, rand.Text())
		m.Header.Set(batchSequenceHeader, strconv.Itoa(messages))
		return true
	})
	if takes := hasCode(err, codeBatchIncomplete); takes || hasCode(err, codeBatchTooLarge) {
		return takes, nil
	}
	return false, err
}

// sendBatch gives b a new id for each try.
func (c *Conn) sendBatch(ctx context.Context, name string, b *sentBatch) (uint64, error) {
	seq, err := c.tryBatch(ctx, name, b, false)
	if hasCode(err, codeBatchIncomplete) {
		// The server says why it dropped a message only if that one asks for an answer.
		seq, err = c.tryBatch(ctx, name, b, true)
	}
	return seq, err
}

const batchIDHeader, batchSequenceHeader = "Nats-Batch-Id", "Nats-Batch-Sequence"

func (c *Conn) tryBatch(ctx context.Context, name string, b *sentBatch, askEach bool) (uint64, error) {
	b.id, b.sentAt = rand.Text()[:16], time.Now()
	id, msgs := []string{b.id}, b.msgs
	return c.exchange(ctx, name, msgs, func(i int, m *nats.Msg) bool {
		m.Header[batchIDHeader] = id
		m.Header[batchSequenceHeader] = []string{strconv.Itoa(i + 1)}
		last := i == len(msgs)-1
		if last {
			m.Header.Set("Nats-Batch-Commit", "1")
			m.Header.Set(natsjs.ExpectedStreamHeader, name)
		}
		return askEach || last || i == 0
	})
}

// exchange sends msgs without a pause and then collects the answers, which must come from the
// named stream, if there is a name. prepare completes each message and says whether it asks for one.
func (c *Conn) exchange(ctx context.Context, name string, msgs []jetstream.Message, prepare func(int, *nats.Msg) bool) (seq uint64,
	err error) {
	if err := c.DiskTrouble(); err != nil {
		return 0, fmt.Errorf("%w: %w", jetstream.ErrRefused, err)
	}
	subjects := make([]string, len(msgs))
	for i := range msgs {
		subjects[i] = c.PublishSubject(msgs[i].Subject)
	}
	err = c.within(ctx, writeTimeout, subjects, func(ctx context.Context) error {
		out := nats.Msg{Header: nats.Header{}}
		if len(msgs) == 1 {
			fill(&out, &msgs[0])
			prepare(0, &out)
			answer, err := c.NC.RequestMsgWithContext(ctx, &out)
			if err != nil {
				return err
			}
			return readAck(answer, name, &seq)
		}

		// SubscribeSync would allocate half a MiB for its queue, which is more than all the rest of a small commit.
		answers := make(chan *nats.Msg, len(msgs))
		inbox, err := c.NC.ChanSubscribe(c.NC.NewInbox(), answers)
		if err != nil {
			return err
		}
		defer inbox.Unsubscribe() //nolint:errcheck // fails only on a closed connection
		asked := 0
		for i := range msgs {
			fill(&out, &msgs[i])
			if prepare(i, &out) {
				out.Reply = inbox.Subject
				asked++
			}
			if err := c.NC.PublishMsg(&out); err != nil {
				return err
			}
		}
		for range asked {
			select {
			case answer := <-answers:
				if err := readAck(answer, name, &seq); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return seq, c.addDiskCause(classify(err))
}

// Send implements [jetstream.Broker].
func (c *Conn) Send(ctx context.Context, msgs []jetstream.Message) error {
	return c.within(ctx, writeTimeout, nil, func(context.Context) error {
		out := nats.Msg{Header: nats.Header{}}
		for i := range msgs {
			fill(&out, &msgs[i])
			if err := c.NC.PublishMsg(&out); err != nil {
				return err
			}
		}
		return nil
	})
}

func fill(out *nats.Msg, m *jetstream.Message) {
	out.Subject, out.Reply, out.Data = m.Subject, "", m.Data
	clear(out.Header)
	for _, f := range m.Header {
		out.Header.Add(f.Name, f.Value)
	}
	if m.ID != "" {
		out.Header.Set(natsjs.MsgIDHeader, m.ID)
	}
	if m.Swap {
		out.Header.Set(natsjs.ExpectedLastSubjSeqHeader, strconv.FormatUint(m.After, 10))
	}
	if m.Rollup {
		out.Header.Set(natsjs.MsgRollup, natsjs.MsgRollupSubject)
	}
}

// readAck raises seq to the sequence in an answer. A message in the middle of a batch gets an empty one.
func readAck(answer *nats.Msg, name string, seq *uint64) error {
	if len(answer.Data) == 0 {
		if answer.Header.Get("Status") == "503" {
			return nats.ErrNoResponders
		}
		return nil
	}
	var ack natsjs.PubAck
	err := decodeAnswer(answer.Data, &ack)
	if err == nil && name != "" && ack.Stream != name {
		return fmt.Errorf("%w: its subject belongs to stream %s and not to %s", jetstream.ErrRefused, ack.Stream, name)
	}
	*seq = max(*seq, ack.Sequence)
	return err
}

// classify marks the failures after which a write is known not to have happened.
func classify(err error) error {
	_, answered := errors.AsType[*apiError](err)
	switch {
	case hasCode(err, codeWrongSequence), hasCode(err, codeSubjectInFlight), hasCode(err, codeBatchIncomplete),
		hasCode(err, codeTooManyBatches):
		return fmt.Errorf("%w: %w", jetstream.ErrConflict, err)
	case lacksStorage(err):
		return fmt.Errorf("%w: %w: %w", jetstream.ErrRefused, jetstream.ErrStorageFull, err)
	case hasCode(err, codeBatchTooLarge):
		return fmt.Errorf("%w: %w: %w", jetstream.ErrRefused, jetstream.ErrBatchTooLarge, err)
	case answered, errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("%w: %w", jetstream.ErrRefused, err)
	}
	return err
}
