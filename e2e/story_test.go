package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const shopTemplate = `name: shop-${shop}
labels: {fleet: shops}
sources: [{stream: IN, subjects: ["in.${shop}"]}]
plugin:
  ref: builtin:stats
  config:
    time: t
    key: till
    select:
      cents: sum(price * ${cents:-100})
window: {type: tumbling, size: 6h}
late: {allowed: 6h}
sink: {stream: "${sink:-OUT}", subject: "${sink:-OUT}.${shop}.{key}"}
`

const shops = 200

// shopLoad sends each shop one sale in each round. A round is two hours of event time, and every seventh sale is late.
type shopLoad struct{ rounds atomic.Int64 }

var firstSale = time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)

func (l *shopLoad) now() time.Time {
	return firstSale.Add(time.Duration(l.rounds.Load()) * 2 * time.Hour)
}

func (l *shopLoad) round(ctx context.Context, js jetstream.JetStream) error {
	for shop := range shops {
		n, at := int(l.rounds.Load())+shop, l.now()
		if n%7 == 0 {
			at = at.Add(-5 * time.Hour)
		}
		sale := fmt.Appendf(nil, `{"t":%d,"till":"till%d","price":%d}`, at.Unix(), n%2, n%9+1)
		if _, err := js.Publish(ctx, fmt.Sprint("in.", shop), sale); err != nil {
			return err
		}
	}
	l.rounds.Add(1)
	return nil
}

// start sends a few rounds a second until stop is called. It slows down as it goes on, to bound the data on a slow machine.
func (l *shopLoad) start(t *testing.T, client *harness.Client) (stop func()) {
	stopped, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stopped:
				ended <- nil
				return
			case <-time.After(time.Duration(l.rounds.Load()) * 10 * time.Millisecond):
				ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
				err := l.round(ctx, client.JS)
				cancel()
				if err != nil {
					ended <- err
					return
				}
			}
		}
	}()
	return func() {
		close(stopped)
		harness.Must(t, "send sales", <-ended)
	}
}

func (l *shopLoad) awaitRounds(t *testing.T, more int64) {
	t.Helper()
	goal := l.rounds.Load() + more
	harness.Eventually(t, func() error {
		if n := l.rounds.Load(); n < goal {
			return fmt.Errorf("%d of %d rounds are sent", n, goal)
		}
		return nil
	})
}

// shopValues lists the shops, with more values for shop 7.
func shopValues(t *testing.T, ofSeven string) string {
	var text strings.Builder
	for shop := range shops {
		fmt.Fprintf(&text, "- shop: %d\n", shop)
		if shop == 7 {
			text.WriteString("  " + ofSeven + "\n")
		}
	}
	return harness.File(t, "shops.yaml", text.String())
}

func twoHosts(t *testing.T, server *harness.Server) (a, b *harness.Host) {
	return harness.Serve(t, "--nats", server.URL(), "--name", "a"), harness.Serve(t, "--nats", server.URL(), "--name", "b")
}

func TestTheSecondDay(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client, load := inputClient(t, server.URL()), &shopLoad{}
	a, b := twoHosts(t, server)
	viaA, viaB := newOperator(t, a, "shop-7").piping(shopTemplate), newOperator(t, b, "shop-7").piping(shopTemplate)
	wrong, fixed := shopValues(t, "cents: 10"), shopValues(t, "cents: 100")

	viaA.does("apply -f - --wait --timeout 2m --values", wrong).has("shop-0 created", "200 pipelines running")
	viaB.sees("list -l fleet=shops", " a-", " b-")
	for range 13 {
		harness.Must(t, "send yesterday's sales", load.round(t.Context(), client.JS))
	}
	// The sale of round 12 has the price (12+7)%9+1.
	for _, via := range []operator{viaA, viaB} {
		via.sees("get ¤ till1", `2025-03-02T00:00:00Z  2025-03-02T06:00:00Z  open   {"cents":20}`, "Newest result, for 2025-03-01T18:00:00Z")
	}
	stopLoad := load.start(t, client)

	viaB.exits(1, "diff -f - --results --last 1h --values", fixed).has("shop-8 is unchanged", "0 added, 0 removed and 0 windows the same",
		`changed "till1" from 2025-02-28T18:00:00Z to 2025-03-01T00:00:00Z`, `- {"cents":80}`, `+ {"cents":800}`)
	viaA.does("apply -f - --wait --timeout 2m --values", fixed).has("¤ configured", "shop-8 unchanged")

	// The windows that were open at the fix are wrong too, so wait until they have closed.
	to := load.now().Add(12 * time.Hour).Format(time.RFC3339)
	harness.Eventually(t, func() error {
		out := viaB.run("recompute ¤ --from 2025-02-28 --to", to)
		if out.Code != 0 && !strings.Contains(out.Stderr, "still open") {
			t.Fatalf("recompute: %+v", out)
		}
		return said{viaB, out.Stdout + out.Stderr}.lacks("¤ recomputed from 2025-02-28T00:00:00Z to " + to)
	})

	file := filepath.Join(t.TempDir(), "backup.zip")
	viaA.does("backup", file).has("200 pipelines, 1 plugin")
	load.awaitRounds(t, 4)
	moved := harness.NATS(t)
	next := harness.Connect(t, moved.URL())
	viaB.does("pause -l fleet=shops --timeout 2m") // the copy of a sink can lack a marker that is replaced meanwhile
	copyStreams(t, client, next, "OUT")
	load.awaitRounds(t, 2) // the copy of the sink lacks their results
	stopLoad()
	copyStreams(t, client, next, "IN")
	a.Kill()
	b.Kill()
	server.Kill()

	a, _ = twoHosts(t, moved)
	viaA = newOperator(t, a, "shop-7").piping(shopTemplate)
	stopLoad = load.start(t, next)
	viaA.does("restore --timeout 2m", file).has("200 pipelines restored", "200 pipelines running")
	viaA.does("history ¤").has("\n1  ", "\n2  ")
	load.awaitRounds(t, 3)
	stopLoad()
	for shop := range shops {
		next.Publish(fmt.Sprint("in.", shop), fmt.Sprintf(`{"t":%d,"till":"closing","price":0}`, load.now().Add(48*time.Hour).Unix()))
	}

	clean := newOperator(t, harness.Serve(t, "--nats", moved.URL(), "--prefix", "FRESH"), "").piping(shopTemplate)
	clean.does("apply -f - --wait --timeout 2m --set sink=CLEAN --values", fixed)
	clean.awaitRecords(shops * (int(load.rounds.Load()) + 1))
	clean.does("pause -l fleet=shops --timeout 2m").has("shop-199 paused") // so all its results are in the sink
	want := upsertAll(t, next.Read("CLEAN", "CLEAN.>"))
	if len(want) < shops*10 {
		t.Fatalf("the clean run has only %d windows", len(want))
	}
	awaitTable(t, next, "OUT", "OUT.>", want)
}

// awaitRecords waits until a host's pipelines have read so many records together.
func (o operator) awaitRecords(want int) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		var list struct {
			Pipelines []struct{ Counts struct{ Records int } }
		}
		o.does("list --json").decode(&list)
		read := 0
		for _, p := range list.Pipelines {
			read += p.Counts.Records
		}
		if read != want {
			return fmt.Errorf("%d of %d records are read", read, want)
		}
		return nil
	})
}
