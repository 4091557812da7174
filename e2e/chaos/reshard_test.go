package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const reshardingKills = "kills during a resharding"

func TestKilledHostsWhileTheyReshard(t *testing.T) {
	short := plan{5 * time.Second, hits{reshardingKills: 2}}
	trials(t, short, plan{20 * time.Second, hits{reshardingKills: 30}}, func(tr *trial) {
		url := harness.NATS(tr).URL()
		tr.begin(url, 1)
		hosts := []*harness.Host{tr.addHost("a", "--nats", url), tr.addHost("b", "--nats", url)}
		shards := 1
		for tr.flow(); tr.going(); {
			shards = (shards+tr.random.IntN(3))%4 + 1 // another number, from 1 to 4
			victim := tr.random.IntN(2)
			survivor := hosts[1-victim]
			tr.reshard(survivor, shards)
			tr.loiter(60 * time.Millisecond)
			hosts[victim].Kill()
			if strings.Contains(tr.command(survivor, "list", "--json"), `"resharding_to"`) {
				tr.hit(reshardingKills)
			}
			tr.restart(hosts[victim])
			tr.awaitList(survivor, `"resharding_to"`, 0)
		}
		tr.awaitList(hosts[0], `"state":"complete"`, len(pipelines))
		tr.stopFlow()
		tr.collect()
		got, want := byPipeline(tr.seen), byPipeline(tr.undisturbed())
		for _, p := range pipelines {
			tr.compare(p, bySubject(got[p.name]), bySubject(want[p.name]))
		}
	})
}

func (tr *trial) reshard(through *harness.Host, shards int) {
	text := strings.ReplaceAll(pipelinesYAML(tr.until), "\nsink:", fmt.Sprintf("\nshards: %d\nsink:", shards))
	tr.command(through, "apply", "-f", harness.File(tr, "sharded.yaml", text))
}

func (tr *trial) command(through *harness.Host, args ...string) string {
	out := harness.Run(tr, append(args, "--host", through.Listen)...)
	if out.Code != 0 {
		tr.Fatalf("%s: %+v", args[0], out)
	}
	return out.Stdout
}

// awaitList waits until the list of pipelines holds a text so many times.
func (tr *trial) awaitList(through *harness.Host, text string, times int) {
	tr.eventually(func() error {
		if list := tr.command(through, "list", "--json"); strings.Count(list, text) != times {
			return fmt.Errorf("want %s %d times in %s", text, times, list)
		}
		return nil
	})
}

// bySubject returns the outputs in a form that does not depend on the number of shards. The results of a key keep their order.
func bySubject(msgs []harness.Message) (outputs []harness.Message) {
	for _, m := range msgs {
		if strings.HasPrefix(m.Subject, "out.") {
			outputs = append(outputs, harness.Message{Subject: m.Subject, Data: m.Data})
		}
	}
	slices.SortStableFunc(outputs, func(a, b harness.Message) int {
		if a.Subject == b.Subject && !strings.Contains(a.Subject, ".result.") {
			return strings.Compare(a.Data, b.Data)
		}
		return strings.Compare(a.Subject, b.Subject)
	})
	return outputs
}
