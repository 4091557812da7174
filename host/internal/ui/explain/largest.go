package explain

import (
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// nearMemoryLimit warns of an accumulator that may soon fail for lack of memory.
func (e *explanation) nearMemoryLimit() {
	if x := e.Status.Time; x != nil && x.Largest != nil && x.Largest.NearLimit {
		e.say(api.TopicState, "The accumulator of key %.120q has grown to %s. A plugin can need ten times that much memory, and its window "+
			"gives no result if that passes `limits.memory`, which is %s. Raise that limit, or keep less for each key.",
			x.Largest.Key, humanize.RoundedSize(x.Largest.Bytes), humanize.MemorySize(x.Largest.MemoryLimit))
	}
}

func (e *explanation) largestAccumulator() {
	if x := e.Status.Time; x != nil && x.Largest != nil {
		a := x.Largest
		e.say(api.TopicLargest, "The accumulator of key %.120q in [%s, %s), with %s.",
			a.Key, humanize.Time(a.Start), humanize.Time(a.End), humanize.RoundedSize(a.Bytes))
	}
}
