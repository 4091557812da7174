package status

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/run/pluginlog"
)

// LogEntry is an entry of a plugin's log, with the host that it is from.
type LogEntry struct {
	pluginlog.Entry
	Host string
}

// Logs returns what a pipeline's plugin has printed on all hosts, in order of time. It leaves out each host's entries up to the
// time that seen has for it. It also names the hosts that do not answer.
func (c *Collector) Logs(ctx context.Context, name string, seen map[string]time.Time) (entries []LogEntry, silent []string, err error) {
	c.CatchUp(ctx)
	d := c.host.Definition(name)
	if d == nil {
		return nil, nil, fmt.Errorf("%w: %s", definitions.ErrNoPipeline, name)
	}
	var asking sync.WaitGroup
	var mu sync.Mutex
	hosts, _ := c.host.Hosts()
	for _, host := range hosts {
		after := d.Created // what came before is from another pipeline of that name
		if seen[host].After(after) {
			after = seen[host]
		}
		c.goGuarded(&asking, func() {
			runs, err := c.ask(ctx, host, request{Name: name, LogsAfter: &after})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				silent = append(silent, host)
			} else if answer := runs[name]; answer != nil {
				for _, e := range answer.Logs {
					entries = append(entries, LogEntry{e, host})
				}
			}
		})
	}
	asking.Wait()
	slices.SortFunc(entries, func(a, b LogEntry) int { return a.Time.Compare(b.Time) })
	slices.Sort(silent)
	return entries, silent, nil
}
