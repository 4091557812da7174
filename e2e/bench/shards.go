package main

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	shards      = 4
	shardEvents = 600_000
)

// measureShards runs the tumbling workload as one shard and as four, on two
// hosts, of which one is killed halfway. It counts results once they are found right.
func measureShards(b *bench) {
	server := harness.NATS(b)
	defer server.Kill()
	client := harness.Connect(b, server.URL())
	defer client.NC.Close()
	client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events.*"},
		SubjectTransform: &jetstream.SubjectTransformConfig{
			Source: "events.*", Destination: fmt.Sprintf("events.{{partition(%d,1)}}.{{wildcard(1)}}", shards),
		}})
	publish := func(events iter.Seq[event]) {
		client.PublishAll(func(yield func(*nats.Msg) bool) {
			for e := range events {
				if !yield(&nats.Msg{Subject: "events." + keyName(e.key), Data: e.json()}) {
					return
				}
			}
		})
	}
	doomed, heir := harness.Serve(b, "--nats", server.URL(), "--lease", "3s"), harness.Serve(b, "--nats", server.URL())
	defer heir.Stop()
	whole, split := tumbling, tumbling
	whole.name, split.name = "whole", "split"
	b.apply(heir, whole.pipeline()+route(eventStream, probeSink, whole.name)+"---\n"+split.pipeline()+fmt.Sprintf("shards: %d\n", shards)+
		strings.Replace(route(eventStream, probeSink, split.name), "}]", `, subjects: ["events.{shard}.*"]}]`, 1))
	doomed.Await("pipeline started", "pipeline", split.name)
	heir.Await("pipeline started", "pipeline", split.name)

	events := slices.Collect(tumbling.events(shardEvents))
	in := &input{workload: tumbling, want: tumbling.expected(slices.Values(events))}
	for key := range tumbling.keys { // to close every shard's windows
		events = append(events, event{key: key, ts: closerTime})
	}
	publish(slices.Values(events[:shardEvents/2]))
	doomed.Kill()
	publish(slices.Values(events[shardEvents/2:]))

	right := func(name string) figure {
		var got digest
		for _, m := range client.Await(probeSink, probeSink+"."+name+".*", in.want.results) {
			got.addJSON(b, m.Data)
		}
		in.check(b, name, got)
		return figure{float64(got.results), "right results"}
	}
	four, one := right(split.name), right(whole.name)
	b.add(fmt.Sprintf("%d shards on 2 hosts, one of them killed", shards), four, "1 shard", one)
}
