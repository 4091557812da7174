package spec

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A template, as users keep one: every section, with defaults written out.
const template = `
name: orders-per-5m
description: Orders and revenue per shop
owner: payments
labels: {tier: gold}
sla: {freshness: 2m}
sources: [{stream: ORDERS, subjects: ["orders.>"], start: earliest, until: 2026-04-01T00:00:00Z}]
plugin:
  ref: builtin:stats
  config: {time: created_at, key: shop, partition: region, aggregates: {n: count, total: sum(amount)}}
watermark: {strategy: bounded, lag: 5s, partition_by: none, partitions: [east, west], idle_timeout: 1m,
  advance_on_silence: 30s, max_wait: 5m, interval: 200ms, max_future: 1h}
window: {type: tumbling, size: 5m}
late: {allowed: 10m, subject: results.late.orders}
rejected: {subject: results.rejected.orders}
emit: {mode: updates, early: 10s}
sink: {stream: RESULTS, subject: "results.orders.{key}", replicas: 3, min_replicas: 2, guarantee: exactly_once}
batch: {linger: 0s}
limits: {memory: 64MiB, state: 1GiB, state_memory: 256MiB, cpu_weight: 100, cpu_max: 0.5}
placement: {zone: a}
shards: 1
`

func TestTemplateIsValid(t *testing.T) {
	f := parseOne(t, template)
	for _, err := range []error{f.CheckServe(), f.CheckSubjects(), schemaCheck(t)(template)} {
		if err != nil {
			t.Error(err)
		}
	}
	if diff := cmp.Diff(map[string]string{"zone": "a"}, f.Placement); diff != "" {
		t.Error(diff)
	}
	if f.Watermark.Partitions != nil {
		t.Errorf("it would wait for %q, which no record can name", f.Watermark.Partitions)
	}
	roundTrip(t, f)
}

func TestCPULimitsAtTheirBounds(t *testing.T) {
	for text, want := range map[string]Limits{
		"{cpu_weight: 1, cpu_max: 0.01}":  {CPUWeight: 1, CPUMax: 0.01},
		"{cpu_weight: 10000, cpu_max: 0}": {CPUWeight: 10000},
		"{cpu_max: 2}":                    {CPUWeight: 100, CPUMax: 2},
	} {
		f := parseOne(t, minimal+"limits: "+text)
		if got := f.Limits; got.CPUWeight != want.CPUWeight || got.CPUMax != want.CPUMax {
			t.Errorf("%s: got %+v", text, got)
		}
		roundTrip(t, f)
	}
}
