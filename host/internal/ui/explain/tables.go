package explain

import (
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func (e *explanation) tables() {
	for _, t := range e.Status.Tables {
		e.say(api.TopicTables, "%s has %s, in %s.", t.Name, humanize.Count(t.Rows, "row"), humanize.RoundedSize(t.Bytes))
		if t.Missed > 0 {
			e.say(api.TopicTables, "It has missed %s that the bucket overwrote at once. A longer `--history` on the bucket prevents that.",
				humanize.Count(t.Missed, "value"))
		}
	}
}
