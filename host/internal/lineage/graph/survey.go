package graph

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Survey is what a broker says of its streams and consumers at one moment.
type Survey struct {
	Streams []StreamFact     // by name
	Gauges  map[string]Gauge // by the ID of a node or an edge
	Notes   []string

	silent []silentNode
}

// silentNode is a stream, or a consumer of one, that exists but did not answer.
type silentNode struct{ stream, consumer string }

const silence = "it does not answer: its server is down, or it has no leader"

// AddSilentStream adds a stream that exists but did not answer.
func (s *Survey) AddSilentStream(name string) {
	s.silent = append(s.silent, silentNode{stream: name})
	s.Gauges[ID(Stream, "", name)] = Gauge{Fault: silence}
	s.Notes = append(s.Notes, fmt.Sprintf("the stream %s does not answer, so its mirror, sources and consumers may be missing or out of date", name))
	if i, found := findStream(s.Streams, name); !found {
		s.Streams = slices.Insert(s.Streams, i, StreamFact{Name: name})
	}
}

// AddSilentConsumer adds a consumer that exists but did not answer.
func (s *Survey) AddSilentConsumer(stream, name string) {
	s.silent = append(s.silent, silentNode{stream, name})
	s.Gauges[ConsumerID(stream, name)] = Gauge{Fault: silence}
	s.Notes = append(s.Notes, fmt.Sprintf("the consumer %s/%s does not answer, so it may be missing or out of date", stream, name))
}

// FillIn takes what an earlier survey knew of the streams and consumers that did not answer this one.
func (s *Survey) FillIn(earlier []StreamFact) {
	for _, node := range s.silent {
		now, listed := findStream(s.Streams, node.stream)
		then, known := findStream(earlier, node.stream)
		if !listed || !known {
			continue
		}
		if node.consumer == "" {
			s.Streams[now] = earlier[then]
			continue
		}
		consumers := s.Streams[now].Consumers
		at, listed := findConsumer(consumers, node.consumer)
		if i, known := findConsumer(earlier[then].Consumers, node.consumer); known && !listed {
			s.Streams[now].Consumers = slices.Insert(consumers, at, earlier[then].Consumers[i])
		}
	}
}

func findStream(sorted []StreamFact, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(s StreamFact, name string) int { return strings.Compare(s.Name, name) })
}

func findConsumer(sorted []ConsumerFact, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(c ConsumerFact, name string) int { return strings.Compare(c.Name, name) })
}

// Gauge is the part of a survey that keeps changing.
type Gauge struct {
	Count      uint64 // messages so far
	Backlog    *uint64
	LastActive time.Time
	Paused     bool
	Fault      string
}
