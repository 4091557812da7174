package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/output"
)

// Intro says what a Narrator's lines will show.
const Intro = `Orders from three shops arrive out of order. A pipeline sums them per shop in
windows of 2s by the time they were placed. It waits 500ms for delayed orders,
and corrects a result for 4s more. An order later than that goes to a side output.
`

// Narrator writes what happens to the first pipeline, a line at a time.
type Narrator struct {
	Out     io.Writer
	Console string // its URL

	mu sync.Mutex
}

func (n *Narrator) say(text string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, err := fmt.Fprintln(n.Out, text)
	return err
}

func (n *Narrator) stalled() {
	_ = n.say(fmt.Sprintf("\nstalled    %s has lost its link for %s. Windows wait for it, so nothing is miscounted.\n"+
		"           See why at %s/#/pipelines/orders-per-shop\n", stalling, stallFor, n.Console)) // Follow reports a broken output
}

func (n *Narrator) resumed(orders int) {
	// A write error can be ignored here, because Follow reports it.
	_ = n.say(fmt.Sprintf("\nresumed    %s sends the %d orders that it kept, and the windows close.\n", stalling, orders))
}

// Follow writes a line for each result and late record, until ctx ends.
func (n *Narrator) Follow(ctx context.Context, b jetstream.Broker) error {
	var retrier retry.Retrier
	for from := uint64(1); ; {
		var consumer jetstream.Consumer
		err := retrier.Do(ctx, "read "+sink, func() (err error) {
			consumer, err = b.Consume(ctx, sink, []string{"results.orders.*", "results.late.orders"}, from)
			return err
		})
		if err != nil {
			return err
		}
		for messages, err := consumer.Read(ctx); err == nil; messages, err = consumer.Read(ctx) {
			for _, m := range messages {
				if err := n.say(line(&m)); err != nil {
					return err
				}
				from = m.Seq + 1
			}
		}
		consumer.Close()
	}
}

func line(m *jetstream.Message) string {
	if watermark, late := output.TimeOf(m, output.Watermark); late {
		placed, _ := output.TimeOf(m, output.Time)
		return fmt.Sprintf("late       %s  is %s behind the watermark", m.Data, time.Duration(watermark-placed).Round(time.Second))
	}
	var r struct {
		Key, Timing string
		Start, End  time.Time
		Revision    int
		Value       json.RawMessage
	}
	if err := json.Unmarshal(m.Data, &r); err != nil {
		return fmt.Sprintf("other      %q", m.Data)
	}
	text := fmt.Sprintf("%s to %s  %-7s %s", r.Start.Format(time.TimeOnly), r.End.Format(time.TimeOnly), output.Escape(r.Key), r.Value)
	if r.Timing == "late" {
		return fmt.Sprintf("corrected  %s  revision %d", text, r.Revision)
	}
	return "on time    " + text
}
