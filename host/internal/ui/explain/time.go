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

// quietFor is how long a partition must have sent nothing, or nothing newer, to be called silent or stuck.
const quietFor = 5 * time.Second

// eventTime says what holds the watermark of a running pipeline, and which setting would release it.
func (a *account) eventTime() {
	x := a.Status.Time
	if ahead := x.Watermark.Sub(a.Now); !x.Watermark.IsZero() && ahead > quietFor {
		a.say(api.TopicWhy, "An event from the future has put the watermark %s ahead of the clock, so events with the right time are late until then.", humanize.RoundedDuration(ahead))
		a.say(api.TopicFix, "A lower `watermark.max_future` rejects such events. The watermark never falls: only `wasmark apply --reset` takes it back.")
	}
	switch p := x.HeldBy; {
	case x.Next == nil && (p == nil || !p.Upstream):
	case p == nil:
		a.say(api.TopicWhy, "Every partition is idle, so the watermark stands at the greatest of theirs, and only a newer event moves it.")
		a.silence()
	case p.Upstream:
		a.heldUpstream(p)
	case !p.Watermark.IsZero() && !p.Watermark.Before(x.Next.Needs):
		a.say(api.TopicWhy, "Every partition has passed it, and the watermark moves only every %s (`watermark.interval`).", humanize.Duration(a.Pipeline.Watermark.Interval))
	case p.LastArrival.IsZero():
		a.say(api.TopicWhy, "%s holds the watermark back: it has sent nothing, and the others have waited %s.", Capitalize(a.partition(p)), a.lasting(x.HeldSince))
		a.idleness(p, x.HeldSince)
	case p.Watermark.IsZero():
		a.say(api.TopicWhy, "%s has sent events but no watermark, and with `strategy: punctuated` only those move time.", Capitalize(a.partition(p)))
		a.say(api.TopicFix, "Have its records carry one, or use `strategy: bounded`.")
		a.bound()
	case a.othersHavePassed():
		a.heldBy(p)
	default:
		a.awaitsEvents(p)
	}
}

func (a *account) partition(p *engine.Partition) string {
	switch {
	case p.Name == "" && !p.Listed && (a.Pipeline.Watermark.PartitionBy.Kind == spec.ByNone || p.LastArrival.IsZero()):
		return "stream " + p.Source
	case len(a.Pipeline.Sources) > 1:
		return fmt.Sprintf("partition %q of %s", p.Name, p.Source)
	}
	return fmt.Sprintf("partition %q", p.Name)
}

// othersHavePassed reports whether some partition is ready for the next window. Those not listed are further on, and may be.
func (a *account) othersHavePassed() bool {
	x := a.Status.Time
	return x.PartitionCount-x.IdleCount > len(x.Partitions) ||
		slices.ContainsFunc(x.Partitions, func(p engine.Partition) bool { return !p.Watermark.IsZero() && !p.Watermark.Before(x.Next.Needs) })
}

// heldBy is for a partition that trails the others.
func (a *account) heldBy(p *engine.Partition) {
	x := a.Status.Time
	a.say(api.TopicWhy, "%s has held the watermark back %s: its own is %s, and its last event arrived %s.",
		Capitalize(a.partition(p)), a.lasting(x.HeldSince), humanize.Time(p.Watermark), a.ago(p.LastArrival))
	behind := 0
	for _, other := range x.Partitions[1:] {
		if other.State != "idle" && other.State != "ended" && other.Watermark.Before(x.Next.Needs) {
			behind++
		}
	}
	if behind > 0 {
		a.say(api.TopicWhy, "At least %d more of the %d partitions have yet to pass the window's end.", behind, x.PartitionCount)
	}
	if x.Clock.Sub(p.LastArrival) > time.Second || a.Now.Sub(p.LastArrival) > quietFor {
		a.idleness(p, p.LastArrival)
		return
	}
	a.say(api.TopicFix, "It is still sending, so it will not go idle, and the window fires once it sends %s.", a.wanted(p))
	if !a.bound() {
		a.say(api.TopicFix, "If its clock is slow, `watermark.max_wait: 5m` bounds the wait, and its events are then late.")
	}
}

// awaitsEvents is for a window that no partition has passed.
func (a *account) awaitsEvents(p *engine.Partition) {
	x := a.Status.Time
	from, last := "", a.lastArrival()
	if x.PartitionCount-x.IdleCount > 1 {
		from = fmt.Sprintf(" from each of %d partitions, of which %s is furthest behind", x.PartitionCount-x.IdleCount, a.partition(p))
	}
	a.say(api.TopicWhy, "The watermark follows the events, not the clock. The window waits for %s%s; the last event arrived %s.", a.wanted(p), from, a.ago(last))
	if last.Sub(x.HeldSince) > quietFor {
		a.say(api.TopicWhy, "Events have kept arriving, but none has moved the watermark %s.", a.lasting(x.HeldSince))
	}
	a.silence()
}

// wanted describes the event that would take a partition past the next window.
func (a *account) wanted(p *engine.Partition) string {
	needs := a.Status.Time.Next.Needs
	switch {
	case a.Pipeline.Watermark.Strategy == spec.Punctuated:
		return "a watermark of " + humanize.Time(needs) + " or later"
	case p.Lag > 0:
		return fmt.Sprintf("an event at %s or later (the lag is %s)", humanize.Time(needs.Add(p.Lag)), humanize.RoundedDuration(p.Lag))
	}
	return "an event at " + humanize.Time(needs) + " or later"
}

func (a *account) lastArrival() (last time.Time) {
	for _, p := range a.Status.Time.Partitions {
		if p.LastArrival.After(last) {
			last = p.LastArrival
		}
	}
	return last
}

func (a *account) idleness(p *engine.Partition, since time.Time) {
	timeout, bounded := a.Pipeline.Watermark.IdleTimeout, a.bound()
	switch {
	case timeout > 0:
		a.say(api.TopicFix, "Unless it speaks, it goes idle %s (`watermark.idle_timeout` is %s), and the watermark moves on without it.", a.in(since.Add(timeout)), humanize.Duration(timeout))
	case bounded:
	case p.Listed && p.LastArrival.IsZero():
		a.say(api.TopicFix, "Set `watermark.idle_timeout: 1m` to move on without a silent partition, or take it out of `watermark.partitions`.")
	default:
		a.say(api.TopicFix, "Set `watermark.idle_timeout: 1m` to move on without a silent partition.")
	}
}

// silence says what happens if nothing more arrives.
func (a *account) silence() {
	x, after, bounded := a.Status.Time, a.Pipeline.Watermark.AdvanceOnSilence, a.bound()
	switch {
	case after == 0 && bounded:
	case after == 0:
		a.say(api.TopicFix, "Such an event closes it. To close it even if none comes, set `watermark.advance_on_silence: 30s`.")
	case x.PartitionCount > len(x.Partitions) || len(x.Partitions) == 0 || a.lastArrival().IsZero():
		a.say(api.TopicFix, "If no record arrives for %s (`watermark.advance_on_silence`), the watermark moves on with the clock and closes it.", humanize.Duration(after))
	default:
		greatest := slices.MaxFunc(x.Partitions, func(p, q engine.Partition) int { return p.Watermark.Compare(q.Watermark) }).Watermark
		if fires := a.lastArrival().Add(max(after, x.Next.Needs.Sub(greatest))); a.Now.Sub(fires) < quietFor {
			a.say(api.TopicFix, "If no more records arrive, `watermark.advance_on_silence` (%s) closes it %s.", humanize.Duration(after), a.in(fires))
		} else if c := &a.Status.Counts; c.Skipped+c.Rejected == 0 {
			a.say(api.TopicFix, "`watermark.advance_on_silence` (%s) has not closed it yet, since the arrival clock stands at %s. That clock waits for a mirror which trails its origin.", humanize.Duration(after), humanize.Time(x.Clock))
		} else {
			a.say(api.TopicFix, "`watermark.advance_on_silence` (%s) has not closed it, since records that give no event keep ending the silence. `watermark.max_wait` takes no notice of them.", humanize.Duration(after))
		}
	}
}

// bound reports whether max_wait is set, and if so says when it closes the window.
func (a *account) bound() bool {
	wait := a.Pipeline.Watermark.MaxWait
	if wait > 0 {
		a.say(api.TopicFix, "At the latest, `watermark.max_wait` (%s) closes the window %s.", humanize.Duration(wait), a.in(a.Status.Time.Next.Needs.Add(wait)))
	}
	return wait > 0
}

// heldUpstream passes on the upstream pipeline's own obstacle, since no setting here can help.
func (a *account) heldUpstream(p *engine.Partition) {
	holder := "Upstream pipeline " + p.Source
	if p.Shard != nil {
		holder = fmt.Sprintf("Shard %d of upstream pipeline %s", *p.Shard, p.Source)
	}
	if p.Watermark.IsZero() {
		a.say(api.TopicWhy, "%s holds the watermark back: it has sent none yet.", holder)
	} else {
		a.say(api.TopicWhy, "%s has held the watermark back %s: the last that it sent is %s.", holder, a.lasting(a.Status.Time.HeldSince), humanize.Time(p.Watermark))
	}
	if len(a.upstream) == 0 {
		a.say(api.TopicFix, "`wasmark status %s` says why.", p.Source)
		return
	}
	up := &account{Report: a.upstream[0], upstream: a.upstream[1:]}
	if allowed := up.Pipeline.Late.Allowed; allowed > 0 {
		a.say(api.TopicWhy, "What %s sends trails its own watermark by its `late.allowed`, %s.", p.Source, humanize.Duration(allowed))
	}
	place := p.Source
	if shard := up.holder(p.Shard); shard != nil {
		up, place = shard, fmt.Sprintf("shard %d of %s", *shard.Status.Shard, p.Source)
	}
	up.standstill()
	a.quote(place, up)
}

// standstill is like why, but also has an answer when no window is waiting.
func (a *account) standstill() {
	a.why()
	if len(a.sentences) > 0 || a.Status.Phase != runner.Running {
		return
	}
	switch x, w := a.Status.Time, &a.Pipeline.Watermark; {
	case x != nil && !x.NextMessage.IsZero():
		a.say(api.TopicWhy, "The input is silent, so watermark messages have become rare. The next is for %s.", humanize.Time(x.NextMessage))
		a.say(api.TopicFix, "Any record with a current event time brings them back to their usual pace.")
	case w.AdvanceOnSilence > 0 || w.MaxWait > 0:
		a.say(api.TopicWhy, "No window is waiting. The watermark moves with newer events or, if none come, with the clock.")
	default:
		a.say(api.TopicWhy, "No window is waiting, and only newer events move the watermark.")
		a.say(api.TopicFix, "With `watermark.advance_on_silence`, it moves on when they stop.")
	}
}

// quote says what another account does, as being about a place.
func (a *account) quote(place string, other *account) {
	for _, s := range other.sentences {
		a.say(s.Topic, "In %s: %s", place, s.Text)
	}
}
