package explain

import (
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// keyTime is eventTime for a pipeline in which each key has a watermark of its own.
func (e *explanation) keyTime() {
	x := e.Status.Time
	if x.Next == nil || len(x.Keys) == 0 {
		return
	}
	behind := "has none yet"
	if least := x.Keys[0].Watermark; !least.IsZero() {
		behind = "is at " + humanize.Time(least)
	}
	e.say(api.TopicWhy, "Each key has a watermark of its own, and holds up only its own windows. Of %s, %.120q is furthest behind, and %s.",
		humanize.Count(x.KeyCount, "key"), x.Keys[0].Key, behind)
	e.say(api.TopicFix, "A key's windows close when it sends newer events.")
	e.sayMaxWait()
}
