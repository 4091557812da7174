package chaos

import (
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// The hosts share one state folder. The undisturbed run keeps all its state in memory.
func TestKilledHostsThatSpill(t *testing.T) {
	const spilled = "databases of state"
	short := plan{4 * time.Second, hits{kills: 2, recoveries: 1, spilled: 3}}
	trials(t, short, plan{20 * time.Second, hits{kills: 40, recoveries: 20, spilled: 30}}, func(tr *trial) {
		server, dir := harness.NATS(tr), tr.TempDir()
		tr.begin(server.URL(), 1)
		text := strings.ReplaceAll(pipelinesYAML(tr.until), "\nsink:", "\nlimits: {state_memory: 2KiB}\nsink:")
		file := harness.File(tr, "spilling.yaml", text)
		tr.addHost("a", "--nats", server.URL(), "--state-dir", dir, file)
		tr.addHost("b", "--nats", server.URL(), "--state-dir", dir)
		tr.kill()
		tr.hits[spilled] += len(tr.logged("state goes to disk"))
	})
}
