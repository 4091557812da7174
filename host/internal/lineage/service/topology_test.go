package service

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

func TestWhatDoesNotAnswerKeepsItsEarlierDescription(t *testing.T) {
	convert := func(answer *natsclient.Topology, earlier []graph.StreamFact) *topology {
		converted := &topology{gauges: map[string]gauge{}}
		converted.add(answer, earlier)
		return converted
	}
	mirror := natsclient.Origin{Mirror: true, Stream: "B"}
	before := convert(&natsclient.Topology{Streams: []natsclient.TopologyStream{
		{Name: "A", Origins: []natsclient.Origin{mirror}, Copying: []natsclient.OriginStatus{{Origin: mirror, Lag: 7}}},
		{Name: "B", Consumers: []natsclient.TopologyConsumer{{Name: "x", Subjects: []string{"b.x"}}, {Name: "y"}}},
	}}, nil)
	if lag := before.gauges["stream:B|mirrors|stream:A"].backlog; lag == nil || *lag != 7 {
		t.Errorf("the mirror's edge lacks its lag: %+v", before.gauges)
	}

	after := convert(&natsclient.Topology{
		Streams: []natsclient.TopologyStream{{Name: "B", Consumers: []natsclient.TopologyConsumer{{Name: "y"}},
			UnansweredConsumers: []string{"x"}}},
		Unanswered: []string{"A"},
	}, before.streams)
	if diff := cmp.Diff(before.streams, after.streams); diff != "" {
		t.Error(diff)
	}
	if after.gauges["stream:A"].fault == "" || after.gauges["consumer:B/x"].fault == "" || len(after.notes) != 2 {
		t.Errorf("the gauges are %+v, and the notes %q", after.gauges, after.notes)
	}
}
