package engine_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// The first release gave these digests, and they may never change: a host that
// recovers its checkpoints has to give the same outputs again.
func TestFirstRulesGiveWhatTheFirstReleaseGave(t *testing.T) {
	const stream, both = "sources: [{stream: S}, {stream: T}]\n", "sources: [{stream: S}, {pipeline: up}]\n"
	for _, c := range []struct{ digest, yaml string }{
		{"6704d9d6fc3a474d",
			stream + "window: {type: tumbling, size: 2s}\nwatermark: {lag: 3s, advance_on_silence: 5s}\nlate: {allowed: 4s}"},
		{"5d1ad1600f8a9324",
			stream + "window: {type: sliding, size: 7s, slide: 500ms}\nwatermark: {max_wait: 20s, interval: 3s}\nemit: {early: 2s}"},
		{"0ac7f847badb3f9f",
			stream + "window: {type: session, gap: 3s}\nwatermark: {lag: 8s, advance_on_silence: 9s}\nlate: {allowed: 30s}"},
		{"92e650bea43bbcca",
			both + "window: {type: tumbling, size: 1s}\nwatermark: {max_wait: 6s}\nlate: {allowed: 2s}\nemit: {mode: final}"},
		{"7613ede7df7f4890", both + "window: {type: calendar, unit: day}\nwatermark: {idle_timeout: 10s}\nemit: {early: 1m}"},
	} {
		if got := digestOfARun(t, c.yaml, engine.FirstRules); got != c.digest {
			t.Errorf("the digest is %s and not %s, for\n%s", got, c.digest, c.yaml)
		}
		if digestOfARun(t, c.yaml, engine.NewestRules) == c.digest {
			t.Errorf("the input does not tell the rules apart, for\n%s", c.yaml)
		}
	}
}

// digestOfARun hashes all that a fixed input gives.
// The input is cut at both ends, and has long silences and partial upstream results.
func digestOfARun(t *testing.T, yaml string, rules engine.Rules) string {
	const second = int64(time.Second)
	p, random, hash := pipeline(t, yaml), rand.NewPCG(1, 2), sha256.New()
	draw := func(n uint64) int64 { return int64(random.Uint64() % n) }
	e, err := engine.New(p, tracer, engine.Options{
		Rules: rules, Generation: 1, Arrival: true, SendWatermarks: true, LoadZone: time.LoadLocation,
		From: 20 * second, HasFrom: true, Until: 5000 * second, HasUntil: true,
		Emit: func(o *engine.Output) error {
			if o.Kind != engine.Warning {
				//nolint:staticcheck // the released hash is of the bytes as numbers
				fmt.Fprintln(hash, o.Kind, o.Window, o.Body, o.Record.Position, o.Watermark, o.HasPartialUntil)
			}
			return nil
		},
	})
	must(t, err)
	clock := 15 * second
	for i := range 400 {
		clock += draw(3) * second
		if draw(50) == 0 {
			clock += draw(600) * second
		}
		in := input{Source: int(draw(2)), Position: uint64(i), Arrival: clock, Partial: draw(20) == 0}
		in.Outputs = []abi.Output{event(clock-draw(10)*second, fmt.Sprint("k", draw(3)))}
		if p.Sources[in.Source].Pipeline != "" && draw(2) == 0 {
			in.Kind, in.Watermark, in.PartialUntil = progressInput, clock-10*second, clock
		}
		var b engine.Batch
		in.addTo(&b)
		must(t, e.Process(&b))
		if i == 380 {
			must(t, e.EndInput(1))
		}
	}
	must(t, e.Finish())
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}
