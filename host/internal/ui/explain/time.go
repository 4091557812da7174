package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// silentAfter is how long a partition must have sent nothing, or nothing newer, to be called silent or stuck.
const silentAfter = 5 * time.Second

// eventTime says what holds the watermark of a running pipeline, and which setting would release it.
func (e *explanation) eventTime() {
	x := e.Status.Time
	if ahead := x.Watermark.Sub(e.Now); !x.Watermark.IsZero() && ahead > silentAfter {
		e.say(api.TopicWhy, "An event from the future has put the watermark %s ahead of the clock, "+
			"so events with the right time are late until then.", humanize.RoundedDuration(ahead))
		e.say(api.TopicFix, "A lower `watermark.max_future` rejects such events. The watermark never falls: "+
			"only `wasmark apply --reset` takes it back.")
	}
	switch p := x.HeldBy; {
	case x.Next == nil && (p == nil || !p.Upstream):
	case p == nil:
		e.say(api.TopicWhy, "Every partition is idle, so the watermark stands at the greatest of theirs, and only a newer event moves it.")
		e.saySilenceRemedy()
	case p.Upstream:
		e.heldUpstream(p)
	case !p.Watermark.IsZero() && !p.Watermark.Before(x.Next.Needs):
		e.say(api.TopicWhy, "Every partition has passed it, and the watermark moves only every %s (`watermark.interval`).",
			humanize.Duration(e.Pipeline.Watermark.Interval))
	case p.LastArrival.IsZero():
		e.say(api.TopicWhy, "%s holds the watermark back: it has sent nothing, and the others have waited %s.",
			Capitalize(e.partition(p)), e.forHowLong(x.HeldSince))
		e.sayIdleRemedy(p, x.HeldSince)
	case p.Watermark.IsZero():
		e.say(api.TopicWhy, "%s has sent events but no watermark, and with `strategy: punctuated` only those move time.",
			Capitalize(e.partition(p)))
		e.say(api.TopicFix, "Have its records carry one, or use `strategy: bounded`.")
		e.sayMaxWait()
	case e.othersHavePassed():
		e.heldBy(p)
	default:
		e.awaitsEvents(p)
	}
}

func (e *explanation) partition(p *engine.Partition) string {
	switch {
	case p.Name == "" && !p.Listed && (e.Pipeline.Watermark.PartitionBy.Kind == spec.ByNone || p.LastArrival.IsZero()):
		return "stream " + p.Source
	case len(e.Pipeline.Sources) > 1:
		return fmt.Sprintf("partition %q of %s", p.Name, p.Source)
	}
	return fmt.Sprintf("partition %q", p.Name)
}

// othersHavePassed reports whether some partition's watermark has passed the next window. The report lists only the partitions
// that are furthest behind, so any that it leaves out are assumed to have passed.
func (e *explanation) othersHavePassed() bool {
	x := e.Status.Time
	return x.PartitionCount-x.IdleCount > len(x.Partitions) ||
		slices.ContainsFunc(x.Partitions, func(p engine.Partition) bool {
			return !p.Watermark.IsZero() && !p.Watermark.Before(x.Next.Needs)
		})
}

// heldBy explains a partition that is behind the others.
func (e *explanation) heldBy(p *engine.Partition) {
	x := e.Status.Time
	e.say(api.TopicWhy, "%s has held the watermark back %s: its own is %s, and its last event arrived %s.",
		Capitalize(e.partition(p)), e.forHowLong(x.HeldSince), humanize.Time(p.Watermark), e.ago(p.LastArrival))
	behind := 0
	for _, other := range x.Partitions[1:] {
		if other.State != "idle" && other.State != "ended" && other.Watermark.Before(x.Next.Needs) {
			behind++
		}
	}
	if behind > 0 {
		e.say(api.TopicWhy, "At least %d more of the %d partitions have yet to pass the window's end.", behind, x.PartitionCount)
	}
	if x.Clock.Sub(p.LastArrival) > time.Second || e.Now.Sub(p.LastArrival) > silentAfter {
		e.sayIdleRemedy(p, p.LastArrival)
		return
	}
	e.say(api.TopicFix, "It is still sending, so it will not go idle, and the window fires once it sends %s.", e.neededEvent(p))
	if !e.sayMaxWait() {
		e.say(api.TopicFix, "If its clock is slow, `watermark.max_wait: 5m` bounds the wait, and its events are then late.")
	}
}

// awaitsEvents explains a window that no partition has passed yet.
func (e *explanation) awaitsEvents(p *engine.Partition) {
	x := e.Status.Time
	from, last := "", e.lastArrival()
	if x.PartitionCount-x.IdleCount > 1 {
		from = fmt.Sprintf(" from each of %d partitions, of which %s is furthest behind", x.PartitionCount-x.IdleCount, e.partition(p))
	}
	e.say(api.TopicWhy, "The watermark follows the events, not the clock. The window waits for %s%s; the last event arrived %s.",
		e.neededEvent(p), from, e.ago(last))
	if last.Sub(x.HeldSince) > silentAfter {
		e.say(api.TopicWhy, "Events have kept arriving, but none has moved the watermark %s.", e.forHowLong(x.HeldSince))
	}
	e.saySilenceRemedy()
}

// neededEvent describes the event that would take a partition past the next window.
func (e *explanation) neededEvent(p *engine.Partition) string {
	needs := e.Status.Time.Next.Needs
	switch {
	case e.Pipeline.Watermark.Strategy == spec.Punctuated:
		return "a watermark of " + humanize.Time(needs) + " or later"
	case p.Lag > 0:
		return fmt.Sprintf("an event at %s or later (the lag is %s)", humanize.Time(needs.Add(p.Lag)), humanize.RoundedDuration(p.Lag))
	}
	return "an event at " + humanize.Time(needs) + " or later"
}

func (e *explanation) lastArrival() (last time.Time) {
	for _, p := range e.Status.Time.Partitions {
		if p.LastArrival.After(last) {
			last = p.LastArrival
		}
	}
	return last
}

func (e *explanation) sayIdleRemedy(p *engine.Partition, since time.Time) {
	timeout, bounded := e.Pipeline.Watermark.IdleTimeout, e.sayMaxWait()
	switch {
	case timeout > 0:
		e.say(api.TopicFix, "Unless it speaks, it goes idle %s (`watermark.idle_timeout` is %s), and the watermark moves on without it.",
			e.in(since.Add(timeout)), humanize.Duration(timeout))
	case bounded:
	case p.Listed && p.LastArrival.IsZero():
		e.say(api.TopicFix,
			"Set `watermark.idle_timeout: 1m` to move on without a silent partition, or take it out of `watermark.partitions`.")
	default:
		e.say(api.TopicFix, "Set `watermark.idle_timeout: 1m` to move on without a silent partition.")
	}
}

// saySilenceRemedy says what closes the window if no more records arrive.
func (e *explanation) saySilenceRemedy() {
	x, after, bounded := e.Status.Time, e.Pipeline.Watermark.AdvanceOnSilence, e.sayMaxWait()
	switch {
	case after == 0 && bounded:
	case after == 0:
		e.say(api.TopicFix, "Such an event closes it. To close it even if none comes, set `watermark.advance_on_silence: 30s`.")
	case x.PartitionCount > len(x.Partitions) || len(x.Partitions) == 0 || e.lastArrival().IsZero():
		e.say(api.TopicFix, "If no record arrives for %s (`watermark.advance_on_silence`), "+
			"the watermark moves on with the clock and closes it.", humanize.Duration(after))
	default:
		greatest := slices.MaxFunc(x.Partitions, func(p, q engine.Partition) int { return p.Watermark.Compare(q.Watermark) }).Watermark
		if fires := e.lastArrival().Add(max(after, x.Next.Needs.Sub(greatest))); e.Now.Sub(fires) < silentAfter {
			e.say(api.TopicFix, "If no more records arrive, `watermark.advance_on_silence` (%s) closes it %s.",
				humanize.Duration(after), e.in(fires))
		} else if c := &e.Status.Counts; c.Skipped+c.Rejected == 0 {
			e.say(api.TopicFix, "`watermark.advance_on_silence` (%s) has not closed it yet, since the arrival clock stands at %s. "+
				"That clock waits for a mirror which trails its origin.", humanize.Duration(after), humanize.Time(x.Clock))
		} else {
			e.say(api.TopicFix, "`watermark.advance_on_silence` (%s) has not closed it, "+
				"since records that give no event keep ending the silence. `watermark.max_wait` takes no notice of them.",
				humanize.Duration(after))
		}
	}
}

// sayMaxWait says when watermark.max_wait will close the window. It reports whether that setting is on.
func (e *explanation) sayMaxWait() bool {
	wait := e.Pipeline.Watermark.MaxWait
	if wait > 0 {
		e.say(api.TopicFix, "At the latest, `watermark.max_wait` (%s) closes the window %s.",
			humanize.Duration(wait), e.in(e.Status.Time.Next.Needs.Add(wait)))
	}
	return wait > 0
}

// heldUpstream explains what blocks the upstream pipeline, because no setting of this pipeline can help.
func (e *explanation) heldUpstream(p *engine.Partition) {
	holder := "Upstream pipeline " + p.Source
	if p.Shard != nil {
		holder = fmt.Sprintf("Shard %d of upstream pipeline %s", *p.Shard, p.Source)
	}
	if p.Watermark.IsZero() {
		e.say(api.TopicWhy, "%s holds the watermark back: it has sent none yet.", holder)
	} else {
		e.say(api.TopicWhy, "%s has held the watermark back %s: the last that it sent is %s.",
			holder, e.forHowLong(e.Status.Time.HeldSince), humanize.Time(p.Watermark))
	}
	if len(e.upstream) == 0 {
		e.say(api.TopicFix, "`wasmark status %s` says why.", p.Source)
		return
	}
	up := &explanation{Report: e.upstream[0], upstream: e.upstream[1:]}
	if allowed := up.Pipeline.Late.Allowed; allowed > 0 {
		e.say(api.TopicWhy, "What %s sends trails its own watermark by its `late.allowed`, %s.", p.Source, humanize.Duration(allowed))
	}
	place := p.Source
	if shard := up.holdingShard(p.Shard); shard != nil {
		up, place = shard, fmt.Sprintf("shard %d of %s", *shard.Status.Shard, p.Source)
	}
	up.whyNoProgress()
	e.quote(place, up)
}

// whyNoProgress is like why, but also explains a watermark that stands still while no window is waiting.
func (e *explanation) whyNoProgress() {
	e.why()
	if len(e.sentences) > 0 || e.Status.Phase != runner.Running {
		return
	}
	switch x, w := e.Status.Time, &e.Pipeline.Watermark; {
	case x != nil && !x.NextMessage.IsZero():
		e.say(api.TopicWhy, "The input is silent, so watermark messages have become rare. The next is for %s.",
			humanize.Time(x.NextMessage))
		e.say(api.TopicFix, "Any record with a current event time brings them back to their usual pace.")
	case w.AdvanceOnSilence > 0 || w.MaxWait > 0:
		e.say(api.TopicWhy, "No window is waiting. The watermark moves with newer events or, if none come, with the clock.")
	default:
		e.say(api.TopicWhy, "No window is waiting, and only newer events move the watermark.")
		e.say(api.TopicFix, "With `watermark.advance_on_silence`, it moves on when they stop.")
	}
}

// quote adds the sentences of another explanation, each prefixed with the pipeline or shard that it is about.
func (e *explanation) quote(place string, other *explanation) {
	for _, s := range other.sentences {
		e.say(s.Topic, "In %s: %s", place, s.Text)
	}
}
