package e2e

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestStatusAndResumeSayWhatForceCosts(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client, host := harness.Connect(t, server.URL()), harness.Serve(t, "--nats", server.URL())
	o := newOperator(t, host, "p")
	o.start(counting(), `{"t":1}`)
	o.sees("status ¤", "1 read")
	o.does("pause ¤")
	client.DeleteStream("p")
	client.CreateStream(jetstream.StreamConfig{Name: "p", Subjects: []string{"p.*"}})
	client.Publish("p.a", `{"t":1}`)
	o.run("resume ¤") // the pipeline may pass for running before it stops

	const force, cost = "`wasmark resume ¤ --force` goes on", "values can be too high"
	o.sees("status ¤ --json", force, cost)
	host.Stop()
	host.Restart() // the next run has only the stored stop to go by
	o.sees("status ¤ --json", force, cost)
	o.exits(1, "resume ¤").has(force, cost, "--reset", "!warning")
	o.does("resume ¤ --force").has("warning: ¤: "+force, cost, "!--reset", "¤ resumed")
}

func TestStatusSaysThatAFixedPluginKeepsTheOpenWindows(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, moodyJob(t, "p", 10))
	inputClient(t, host.NATS).Publish("in.p", slices.Repeat([]string{"1 panic"}, 200)...)
	newOperator(t, host, "p").sees("status ¤ --json", `"state":"stopped"`, "keeps the open windows", "!--force")
}
