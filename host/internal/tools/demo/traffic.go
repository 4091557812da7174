// Package demo has the sample pipelines of `wasmark demo`, generates their traffic, and prints what happens to it.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// Pipelines is the YAML of the sample pipelines, upstream first.
//
//go:embed pipelines.yaml
var Pipelines []byte

const (
	source = "ORDERS"
	sink   = "RESULTS"

	orderEvery = 50 * time.Millisecond
	// The traffic starts this far in the past, so that there are results at once.
	headStart = 3 * time.Second
	// In each round of orders, one arrives after its window's first result, and one arrives too late for its window.
	round, behindAt, lateAt = 120, 70, 90
	// One order in this many has an amount that is not a number.
	faultyEvery = 400

	// In each cycle, one shop is disconnected for longer than the SLAs allow, and then sends the orders that it has buffered.
	cycle, stallAt, stallFor = time.Minute, 20 * time.Second, 20 * time.Second
	stalling                 = "seoul"
)

var shops = []string{"berlin", "lagos", stalling}

// Traffic publishes made-up orders until ctx ends.
func Traffic(ctx context.Context, b jetstream.Broker, narrator *Narrator) error {
	if err := b.Create(ctx, jetstream.Config{Name: source, Subjects: []string{"orders.>"}}); err != nil {
		return fmt.Errorf("create stream %s: %w", source, err)
	}
	var buffered []jetstream.Message
	for n, at := 0, time.Now().Add(-headStart); ; n, at = n+1, at.Add(orderEvery) {
		if err := retry.Sleep(ctx, time.Until(at)); err != nil {
			return err
		}
		shop := shops[n%len(shops)]
		due := []jetstream.Message{order(n, shop, at)}
		switch {
		case shop != stalling:
		case stalled(n):
			buffered = append(buffered, due...)
			if len(buffered) == 1 {
				narrator.stalled()
			}
			continue
		case len(buffered) > 0:
			narrator.resumed(len(buffered))
			due, buffered = append(buffered, due...), nil
		}
		for _, m := range due {
			if _, err := b.Publish(ctx, source, m); err != nil {
				return fmt.Errorf("publish an order: %w", err)
			}
		}
	}
}

func stalled(n int) bool {
	into := (time.Duration(n)*orderEvery - headStart) % cycle
	return into >= stallAt && into < stallAt+stallFor
}

func order(n int, shop string, sent time.Time) jetstream.Message {
	delay, amount := rand.N(400*time.Millisecond), fmt.Sprint(5+rand.N(95))
	switch {
	case n%round == behindAt:
		delay = 3 * time.Second
	case n%round == lateAt:
		delay = 20 * time.Second
	case n%faultyEvery == 0:
		amount = `"free"`
	}
	placed := sent.Add(-delay).UTC().Format("2006-01-02T15:04:05.000Z")
	return jetstream.Message{
		Subject: "orders." + shop, Data: fmt.Appendf(nil, `{"shop":%q,"amount":%s,"created_at":%q}`, shop, amount, placed),
	}
}
