package demo

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wasmark/wasmark/host/internal/lineage/service"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// Systems is the YAML of the outside systems that feed the pipelines and read their results.
//
//go:embed systems.yaml
var Systems []byte

const reportEvery = 2 * time.Second

// Report sends made-up figures for the outside systems until ctx ends. Real systems would report their own.
func Report(ctx context.Context, c *service.Catalog) error {
	for {
		for _, s := range []struct {
			name      string
			perSecond float64
			latency   time.Duration
		}{
			{"checkout", 1 / orderEvery.Seconds(), 200 * time.Millisecond},
			{"shop-floor", 1.5, 2 * time.Second},
			{"finance.revenue", 0.2, 12 * time.Second},
		} {
			m := service.Measurement{System: s.name, Throughput: &s.perSecond, Latency: new(s.latency + rand.N(s.latency/4))}
			if err := c.Measure(ctx, m); err != nil {
				return fmt.Errorf("send the figures of %s: %w", s.name, err)
			}
		}
		if err := retry.Sleep(ctx, reportEvery); err != nil {
			return err
		}
	}
}
