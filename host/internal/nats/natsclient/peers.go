package natsclient

import (
	"context"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
)

// moreHeader marks each part of an answer but the last. An answer is
// compressed, and split only if it is still too big for one message.
const moreHeader = "Wasmark-More"

// Answer answers the questions on a subject, several at a time, until stop is called.
func (c *Conn) Answer(subject string, answer func(question []byte) []byte) (stop func(), err error) {
	sub, err := c.NC.Subscribe(subject, func(m *nats.Msg) {
		go guarded(c.log, "answer another host", func() {
			const headerBytes = 64
			rest, size := s2.Encode(nil, answer(m.Data)), int(c.NC.MaxPayload())-headerBytes
			// If a part cannot be sent, the one who asked times out and says so.
			for ; len(rest) > size; rest = rest[size:] {
				_ = m.RespondMsg(&nats.Msg{Header: nats.Header{moreHeader: {"1"}}, Data: rest[:size]})
			}
			_ = m.Respond(rest)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = sub.Unsubscribe() }, nil // fails only on a closed connection
}

var errNoOneAnswers = errors.New("it does not answer")

// Ask returns what [Conn.Answer] says on a subject.
func (c *Conn) Ask(ctx context.Context, subject string, question []byte) (answer []byte, err error) {
	err = c.within(ctx, requestTimeout, []string{subject}, func(ctx context.Context) error {
		parts, err := c.NC.SubscribeSync(c.NC.NewInbox())
		if err != nil {
			return err
		}
		defer parts.Unsubscribe() //nolint:errcheck // fails only on a closed connection
		if err := c.NC.PublishRequest(subject, parts.Subject, question); err != nil {
			return err
		}
		for more := true; more; {
			part, err := parts.NextMsgWithContext(ctx)
			if err != nil {
				return errNoOneAnswers
			}
			answer, more = append(answer, part.Data...), part.Header.Get(moreHeader) != ""
		}
		answer, err = s2.Decode(nil, answer)
		return err
	})
	return answer, err
}
