package explain

import (
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// namedFailures is how many failed windows the explanation names. The JSON has more.
const namedFailures = 3

// failedWindows describes the open windows on which the plugin has failed.
func (e *explanation) failedWindows() {
	x := e.Status.Time
	if x == nil || x.FailedCount == 0 {
		return
	}
	named := x.Failed[:min(len(x.Failed), namedFailures)]
	for _, w := range named {
		subject := fmt.Sprintf("Window [%s, %s) of key %.120q has", humanize.Time(w.Start), humanize.Time(w.End), w.Key)
		if e.Pipeline.Window.Overlaps() {
			subject = fmt.Sprintf("Every window of key %.120q that covers [%s, %s) has",
				w.Key, humanize.Time(w.Start), humanize.Time(w.End))
		}
		e.say(api.TopicState, "%s failed, and will be rejected with no result: %s", subject, withFullStop(w.Reason))
	}
	if x.FailedCount > len(named) {
		e.say(api.TopicState, "In all, %d open windows have failed.", x.FailedCount)
	}
	e.say(api.TopicState, "Fix the plugin or raise the limit that it met, and apply the file: "+
		"that saves later windows, but not those that have failed. "+
		"To compute those again, add `--reset` while the source still holds their records.")
}
