package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// awaitLoads waits until the pipelines run, so many on each of the hosts named.
func awaitLoads(o operator, want map[string]int) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		list := o.does("list --json").text
		total := 0
		for name, n := range want {
			if strings.Count(list, `"host":"`+name+"-") != n {
				return fmt.Errorf("want the loads %v in:\n%s", want, list)
			}
			total += n
		}
		if strings.Count(list, `"state":"running"`) != total {
			return fmt.Errorf("not all are running:\n%s", list)
		}
		return nil
	})
}

func TestReleasedAndTodaysHostsShareTheWork(t *testing.T) {
	u := newUpgrade(t)
	old := u.start(u.release.Binary, "old")
	throughOld := newOperator(t, old, "p")
	var files []string
	for i := range 8 {
		files = append(files, alsoCounting(fmt.Sprint(i)))
	}
	all := strings.Join(files, "---\n")
	throughOld.start(all, `{"t":1}`)

	first := u.start(harness.Binary(t), "first")
	o := newOperator(t, first, "p")
	awaitLoads(o, map[string]int{"old": 4, "first": 4})

	// Either release takes commands for the pipelines on both.
	const names = "¤-0 ¤-1 ¤-2 ¤-3 ¤-4 ¤-5 ¤-6 ¤-7"
	throughOld.does("pause " + names)
	o.does("resume " + names)
	awaitLoads(throughOld, map[string]int{"old": 4, "first": 4})
	o.does("delete ¤-0 ¤-1 ¤-2 ¤-3")
	throughOld.does("delete ¤-4 ¤-5 ¤-6 ¤-7")
	throughOld.piping(all).does("apply -f - --wait")

	// Only a host of today can take over from one, whatever its share.
	second := u.start(harness.Binary(t), "second")
	first.Stop()
	o = newOperator(t, second, "p")
	o.does("publish ¤.a", `{"t":11}`)
	for i := range files {
		o.wantResults(fmt.Sprint("¤-", i), "[0,10)=1")
	}
	old.Stop()
	awaitLoads(o, map[string]int{"second": 8})
}

func TestAReleasedHostLeavesANewerCheckpointAlone(t *testing.T) {
	u := newUpgrade(t)
	old := u.start(u.release.Binary, "old")
	o := newOperator(t, old, "p")
	o.start(counting(), `{"t":1}`)
	old.Stop()

	today := u.start(harness.Binary(t), "new")
	o = newOperator(t, today, "p")
	o.does("publish ¤.a", `{"t":2}`)
	o.sees("status ¤", "2 read")
	today.Stop()

	old = u.start(u.release.Binary, "old")
	newOperator(t, old, "p").does("status ¤").has("No host has taken it up yet")
	old.Stop()

	o = newOperator(t, u.start(harness.Binary(t), "new"), "p")
	o.does("publish ¤.a", `{"t":11}`)
	o.wantResults("¤", "[0,10)=2")
}
