// Package demo is the sample pipeline, its traffic and the running commentary of `wasmark demo`.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wasmark/wasmark/host/internal/stream"
)

// Pipelines is the YAML of the sample pipelines.
//
//go:embed orders.yaml
var Pipelines []byte

const (
	source = "ORDERS"
	sink   = "RESULTS"

	orderEvery = 50 * time.Millisecond
	// The traffic starts this far in the past, so that there are results at once.
	headStart = 3 * time.Second
	// Of each round of orders, one misses its window's first result and one misses the window.
	round, behindAt, lateAt = 120, 70, 90
)

var shops = []string{"berlin", "lagos", "seoul"}

// Traffic publishes made-up orders until ctx ends.
func Traffic(ctx context.Context, b stream.Broker) error {
	if err := b.Create(ctx, stream.Config{Name: source, Subjects: []string{"orders.>"}}); err != nil {
		return fmt.Errorf("create stream %s: %w", source, err)
	}
	for n, at := 0, time.Now().Add(-headStart); ; n, at = n+1, at.Add(orderEvery) {
		if err := stream.Sleep(ctx, time.Until(at)); err != nil {
			return err
		}
		delay := rand.N(400 * time.Millisecond)
		switch n % round {
		case behindAt:
			delay = 3 * time.Second
		case lateAt:
			delay = 20 * time.Second
		}
		shop := shops[n%len(shops)]
		order := fmt.Appendf(nil, `{"shop":%q,"amount":%d,"created_at":%q}`, shop, 5+rand.N(95), at.Add(-delay).UTC().Format("2006-01-02T15:04:05.000Z"))
		if _, err := b.Publish(ctx, source, stream.Message{Subject: "orders." + shop, Data: order}); err != nil {
			return fmt.Errorf("publish an order: %w", err)
		}
	}
}
