package e2e

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAFullHostTakesNoMoreAndSaysSo(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve("--lease", "1h", "--name", "small", "--max-pipelines", "1", chainFile(t, chainStage("first", "", "10s", "")))
	o := newOperator(t, r.host, "second")
	o.sees("status first", "is running")
	o.piping(chainStage("second", "", "10s", "")).does("apply -f -")
	o.sees("status ¤", "are full", "has reached its --max-pipelines of 1")
	o.sees("status first", "is running")

	r.serve("--lease", "1h", "--name", "starved", "--max-memory", "1MiB")
	o.sees("status ¤", "are full", "has reached its --max-memory of 1MiB")

	o.does("delete first")
	o.sees("status ¤", "is running on host small-")
}

func TestLabelsKeepAPipelineOnChosenHosts(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve("--lease", "1h", "--name", "west", "--labels", "zone=west", chainFile(t, chainStage("orders", "", "10s", "placement: {zone: east}")))
	o := newOperator(t, r.host, "orders")
	o.sees("status ¤", "none has the labels", `"zone":"east"`)
	r.serve("--lease", "1h", "--name", "east", "--labels", "zone=east")
	o.sees("status ¤", "is running on host east-")
	r.host.Stop()
	o.sees("status ¤", "none has the labels")
}
