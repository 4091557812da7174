package jetstream

import (
	"context"
	"errors"
)

// ReadRange calls each for the messages that match a filter, with sequences from first to last. An error from each ends it.
func ReadRange(ctx context.Context, b Broker, stream, filter string, first, last uint64, each func(*Message) error) error {
	var consumer Consumer
	for first <= last {
		// A consumer does not report the end of the stream, so check that another message exists before each blocking read.
		next, err := b.Find(ctx, stream, filter, first)
		if errors.Is(err, ErrNoMessage) || err == nil && next.Seq > last {
			return nil
		}
		if err != nil {
			return err
		}
		if consumer == nil {
			consumer, err = b.Consume(ctx, stream, []string{filter}, first)
			if err != nil {
				return err
			}
			defer consumer.Close()
		}
		messages, err := consumer.Read(ctx)
		for i := 0; err == nil && i < len(messages) && messages[i].Seq <= last; i++ {
			err = each(&messages[i])
		}
		if err != nil {
			return err
		}
		first = messages[len(messages)-1].Seq + 1
	}
	return nil
}
