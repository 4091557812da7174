package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestAMirrorThatLosesItsLinkIsNotTakenForSilence(t *testing.T) {
	t.Parallel()
	leafAddress := harness.FreeAddress(t)
	link := harness.StartProxy(t, leafAddress)
	// Unless it advertises the proxy, the leaf node learns the way round it.
	far := harness.NATS(t, "server_name: far", "jetstream {store_dir: data, domain: far}",
		fmt.Sprintf("leafnodes {listen: %q, advertise: %q}", leafAddress, strings.TrimPrefix(link.URL(), "nats://")))
	near := harness.NATS(t, "jetstream {store_dir: data, domain: near}", fmt.Sprintf("leafnodes {remotes: [{url: %q}]}", link.URL()))
	origin, r := inputClient(t, far.URL()), &rig{t: t, server: near, Client: harness.Connect(t, near.URL())}
	r.CreateStream(jetstream.StreamConfig{Name: "COPY", Mirror: &jetstream.StreamSource{Name: "IN", Domain: "far"}})
	origin.Publish("in.a", eventsAt(1)...)
	r.Await("COPY", ">", 1)

	link.Cut()
	origin.Publish("in.a", eventsAt(2)...)
	r.serve(variant(t, countJob(t, "watermark: {advance_on_silence: 1s}", "late: {subject: out.late}"), "stream: IN", "stream: COPY", "size: 10s", "size: 3s"))
	// By now, silence would have closed the window.
	awaitWait(r.host, "does not hear from its origin IN")
	r.want()

	link.Heal()
	near.Restart() // or the mirror takes half a minute to try again
	first := resultOf(t, r.Await("OUT", "out.count.>", 1)[0].Data)
	if late := r.Read("OUT", "out.late"); first.Value.N != 2 || len(late) > 0 {
		t.Errorf("the window has %d events, and %d records were late", first.Value.N, len(late))
	}
}
