package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// The order of a replay's results shows when they come, because each follows the record that causes it.
func TestDevicesThatUploadABacklogAreNotLateAndHoldNobodyUp(t *testing.T) {
	t.Parallel()
	const devices, offline, minutes, every, away, back = 2000, 40, 8 * 60, 10, 60, 7 * 60
	pipeline := harness.File(t, "fleet.yaml", `name: fleet
plugin: {ref: builtin:stats, config: {time: t, key: k, select: {n: count(*)}}}
watermark: {scope: key, lag: 30s, max_wait: 24h}
window: {type: tumbling, size: 30m}
`)
	replay := func(offline int) (others []string, all int) {
		var records strings.Builder
		for now := 0; now < minutes; now += every {
			for device := range devices {
				first := now
				if device < offline && now >= away && now < back {
					continue
				} else if device < offline && now == back {
					first = away
				}
				for minute := first; minute <= now; minute += every {
					fmt.Fprintf(&records, `{"t":%d,"stored":%d,"k":"%04d"}`+"\n", 60*minute, 60*now, device)
				}
			}
		}
		out := harness.Run(t, "replay", pipeline, harness.File(t, "fleet.ndjson", records.String()), "--arrival", "stored")
		if out.Code != 0 || !strings.Contains(out.Stderr, " 0 late, 0 rejected") {
			t.Fatalf("replay: %s", out.Stderr)
		}
		for line := range strings.Lines(out.Stdout) {
			r := resultOf(t, line)
			if all++; r.Timing != "on_time" || r.Value.N != 30/every {
				t.Fatalf("a window is not whole: %s", line)
			} else if r.Key >= "0040" {
				others = append(others, line)
			}
			// While a device is away, the others' windows fire and its own do not.
			if last := len(others) - 1; offline > 0 && r.Key < "0040" && r.Start.Unix() == 60*away &&
				resultOf(t, others[last]).End.Unix() < 60*(back-30) {
				t.Fatalf("the other devices waited for %s", line)
			}
		}
		return others, all
	}
	want, _ := replay(0)
	got, all := replay(offline)
	if all != devices*minutes/30 || !slices.Equal(want, got) {
		t.Errorf("%d results; those of the other devices (-all online +some offline):\n%.2000s", all, cmp.Diff(want, got))
	}
}

func TestStatusNamesTheKeysThatAreFurthestBehind(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t, "watermark: {scope: key, max_wait: 36500d}"))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", `{"t":3,"k":"slow"}`, `{"t":5,"k":"a"}`, `{"t":25,"k":"a"}`)
	wantWindows(t, client, "[0,10)=1")
	awaitInStatus(t, host, `Of 2 keys, "slow" is furthest behind, and is at 1970-01-01T00:00:03Z`)
	client.Publish("in.a", `{"t":4,"k":"slow"}`, `{"t":10,"k":"slow"}`)
	wantWindows(t, client, "[0,10)=1", "[0,10)=2")
}
