// Package explain turns a pipeline's status into sentences: what it is doing, why its next window is still open,
// and what would close that window. Both `wasmark status` and the console show these sentences.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// explanation collects the sentences about one pipeline or one shard.
type explanation struct {
	*status.Report
	upstream  []*status.Report
	sentences []api.Sentence
}

func (e *explanation) say(topic, format string, args ...any) {
	e.sentences = append(e.sentences, api.Sentence{Topic: topic, Text: fmt.Sprintf(format, args...)})
}

// Status explains the first report: its state, its next window, why that window is still open, what would close it, and then its
// figures. Each further report belongs to the upstream pipeline that holds back the one before it. Status takes the time from the
// reports, and reads no clock.
func Status(chain ...*status.Report) []api.Sentence {
	e := &explanation{Report: chain[0], upstream: chain[1:]}
	e.state()
	e.failedWindows()
	e.nearMemoryLimit()
	switch {
	case e.Resharding != nil:
		e.resharding()
	case e.Shards != nil:
		e.sharded()
	default:
		e.window()
		e.why()
	}
	e.figures()
	e.largestAccumulator()
	e.tables()
	return e.sentences
}

func (e *explanation) state() {
	s, d := &e.Status, e.Definition
	text := fmt.Sprintf("%s is %s", d.Name, s.Phase)
	switch s.Phase {
	case status.Unknown:
		text = fmt.Sprintf("The state of %s is unknown", d.Name)
	case runner.Stopped:
		text = d.Name + " has stopped"
	}
	switch {
	case e.Resharding != nil:
	case e.Shards != nil:
		text += e.shardsAndHosts()
	case s.Host != "":
		text += " on host " + s.Host
	}
	if !s.Since.IsZero() && e.Now.Sub(s.Since) >= time.Second && s.Phase != runner.Waiting {
		text += fmt.Sprintf(" (%s)", e.forHowLong(s.Since))
	}
	e.say(api.TopicState, "%s.", text)
	if s.SwapError != "" {
		e.say(api.TopicState, "Revision %d could not take over, so revision %d still runs: %s",
			d.Revision, s.Revision, withFullStop(s.SwapError))
		e.say(api.TopicState, "Mend it and apply again, or run `wasmark rollback %s --to %d`.", d.Name, s.Revision)
	} else if s.Phase == runner.Running && !e.Settled {
		e.say(api.TopicState, "It is about to take up the latest change.")
	}
}

func (e *explanation) window() {
	x := e.Status.Time
	switch {
	case x == nil:
	case x.Finished:
		e.say(api.TopicWindow, "No window is open: the input has ended, and all have fired.")
	case x.Next == nil && x.OpenWindows > 0:
		e.say(api.TopicWindow, "No window is waiting to fire. "+
			"Those that have fired (%d) stay open to late events for `late.allowed`, %s.",
			x.OpenWindows, humanize.Duration(e.Pipeline.Late.Allowed))
	case x.Next == nil:
		e.say(api.TopicWindow, "No window is open.")
	default:
		needs := "its end"
		if x.Next.Needs.Sub(x.Next.End) > time.Nanosecond {
			needs = humanize.Time(x.Next.Needs) + " (its end plus `late.allowed`, as `emit.mode` is final)"
		}
		if e.Pipeline.Watermark.PerKey {
			e.say(api.TopicWindow, "[%s, %s) is still open for some key. It fires when that key's watermark reaches %s.",
				humanize.Time(x.Next.Start), humanize.Time(x.Next.End), needs)
			return
		}
		gap := "there is no watermark yet"
		if !x.Watermark.IsZero() {
			gap = "the watermark is " + humanize.RoundedDuration(x.Next.Needs.Sub(x.Watermark)) + " short"
		}
		e.say(api.TopicWindow, "[%s, %s) is still open. It fires when the watermark reaches %s, and %s.",
			humanize.Time(x.Next.Start), humanize.Time(x.Next.End), needs, gap)
	}
}

// why names the first obstacle that it finds. It checks the pipeline's state, then its input, and then event time.
func (e *explanation) why() {
	s, name := &e.Status, e.Definition.Name
	switch s.Phase {
	case runner.Complete:
	case runner.Paused:
		e.say(api.TopicWhy, "%s is paused, so it reads nothing and no window closes.", name)
		e.say(api.TopicFix, "Run `wasmark resume %s`.", name)
	case runner.Recovering:
		e.say(api.TopicWhy, "%s is reading again what it had handled since its last checkpoint. It goes on by itself.", name)
	case runner.Running:
		switch {
		case e.input() || s.Time == nil:
		case e.Pipeline.Watermark.PerKey:
			e.keyTime()
		default:
			e.eventTime()
		}
	case runner.Waiting:
		e.say(api.TopicWhy, "%s is waiting to %s", name, withFullStop(s.Cause))
		e.waiting()
	default:
		if s.Cause != "" {
			e.say(api.TopicWhy, "%s", Capitalize(withFullStop(s.Cause)))
		}
		if s.Remedy != "" {
			e.say(api.TopicFix, "%s", Capitalize(withFullStop(s.Remedy)))
		}
	}
}

func (e *explanation) waiting() {
	if e.Status.Remedy != "" {
		e.say(api.TopicFix, "%s", Capitalize(withFullStop(e.Status.Remedy)))
		return
	}
	missing := func(name string) bool {
		return strings.Contains(e.Status.Cause, "read "+name+": "+jetstream.ErrNoStream.Error())
	}
	for _, source := range e.Pipeline.Sources {
		if upstream, ok := e.Definition.Upstreams[source.Pipeline]; ok && missing(upstream.Stream) {
			e.say(api.TopicFix, "Upstream pipeline %s creates that stream when it starts: `wasmark status %[1]s` says what keeps it.",
				source.Pipeline)
			return
		}
		if missing(source.Stream) && source.Sharded != nil {
			e.say(api.TopicFix, "Create stream %s with a subject transform that writes `{{partition(%d,…)}}` where its subjects have "+
				"`{shard}`, and it goes on by itself.", source.Stream, e.Pipeline.Groups())
			return
		}
		if missing(source.Stream) {
			e.say(api.TopicFix, "Create stream %s, and it goes on by itself: "+
				"`wasmark publish %s PAYLOAD --create-stream %[1]s` does that.", source.Stream, exampleSubject(&source))
			return
		}
	}
	e.say(api.TopicFix, "It goes on by itself once that is mended, provided that its sources keep the unread records until then.")
}

func exampleSubject(s *spec.Source) string {
	if len(s.Subjects) == 0 {
		return "SUBJECT"
	}
	return strings.NewReplacer("*", "x", ">", "x").Replace(s.Subjects[0])
}

// backlogAge is how long a message must have been unread before the explanation mentions a backlog.
const backlogAge = 2 * time.Second

// input explains an obstacle in the input, such as a backlog or having no usable record. It reports whether there was one.
func (e *explanation) input() bool {
	for _, b := range e.Sources {
		if !b.Unread.IsZero() && e.Now.Sub(b.Unread) > backlogAge {
			e.say(api.TopicWhy, "%s is working through a backlog: "+
				"it has read stream %s up to sequence %d of %d, and the next record arrived %s.",
				e.Definition.Name, b.Stream, b.Position, b.Last, e.ago(b.Unread))
			e.say(api.TopicFix, "Windows close as it catches up, with the same results as if it had kept pace.")
			return true
		}
	}
	c, x := &e.Status.Counts, e.Status.Time
	switch {
	case c.Records == 0 && e.Status.Shard != nil && e.Pipeline.SplitBySource():
		e.emptyShard()
	case x != nil && (!x.Watermark.IsZero() || x.HeldBy != nil && x.HeldBy.Upstream), c.Events > 0:
		return false
	case c.Records == 0:
		e.nothingRead()
	case c.Rejected > 0 && len(e.Status.Rejected) > 0:
		e.say(api.TopicWhy, "No record has given an event yet, and %d of %d were rejected, the latest because: %s",
			c.Rejected, c.Records, withFullStop(e.Status.Rejected[len(e.Status.Rejected)-1].Reason))
		e.say(api.TopicFix, "Mend the records or `plugin.config`.%s", e.redriveHint())
	default:
		e.say(api.TopicWhy, "No record has given an event yet: of %d, the plugin skipped %d and rejected %d.",
			c.Records, c.Skipped, c.Rejected)
		e.say(api.TopicFix, "Check `plugin.config` against the records.%s", e.redriveHint())
	}
	return true
}

func (e *explanation) redriveHint() string {
	if e.Pipeline.Rejected.Subject == "" || e.Status.Counts.Rejected == 0 {
		return ""
	}
	return fmt.Sprintf(" `wasmark redrive %s` then sends the rejected ones through again.", e.Definition.Name)
}

// sourceNames lists the sources of the pipeline or shard, with their subjects.
func (e *explanation) sourceNames() string {
	var sources []string
	for _, s := range e.Pipeline.Sources {
		if groups := e.Definition.Groups(e.Pipeline); e.Status.Shard != nil && groups.Len() == 1 {
			s.Subjects = s.SubjectsOf(groups)
		}
		sources = append(sources, s.Origin())
		if len(s.Subjects) > 0 {
			sources[len(sources)-1] += " under " + strings.Join(s.Subjects, ", ")
		}
	}
	return strings.Join(sources, " or ")
}

func (e *explanation) nothingRead() {
	e.say(api.TopicWhy, "No record has been read from %s.", e.sourceNames())
	if slices.ContainsFunc(e.Pipeline.Sources, func(s spec.Source) bool { return s.Latest }) {
		e.say(api.TopicFix, "With `start: latest` it reads only what arrives after it was first applied. Publish a new record.")
	} else {
		e.say(api.TopicFix, "Publish one, or check `sources` against what is being published.")
	}
}

func (e *explanation) figures() {
	watermark := e.Watermark()
	switch behind := e.Now.Sub(watermark); {
	case watermark.IsZero():
	case behind < 0:
		e.say(api.TopicWatermark, "%s, which is %s ahead of the clock.", humanize.Time(watermark), humanize.RoundedDuration(-behind))
	default:
		e.say(api.TopicWatermark, "%s, which is %s behind the clock.", humanize.Time(watermark), humanize.RoundedDuration(behind))
	}
	if e.Pipeline.Watermark.PerKey && !watermark.IsZero() {
		e.say(api.TopicWatermark, "That is the least that any key can have, by `watermark.max_wait`.")
	}
	if x := e.Status.Time; x != nil && !x.NextMessage.IsZero() {
		e.say(api.TopicWatermark, "The input is silent, so it moves in larger steps. The next watermark message is for %s.",
			humanize.Time(x.NextMessage))
	}
	judged, missed := e.Freshness()
	verdict := "Met"
	if missed {
		verdict = "Missed"
	}
	if freshness := humanize.Duration(e.Pipeline.Freshness); judged && watermark.IsZero() {
		e.say(api.TopicSLA, "%s: `sla.freshness` is %s, and there is no watermark %s after the apply.",
			verdict, freshness, humanize.RoundedDuration(e.Now.Sub(e.Definition.Applied)))
	} else if judged {
		e.say(api.TopicSLA, "%s: the watermark may trail the clock by %s.", verdict, freshness)
	}
	c := &e.Status.Counts
	if e.Status.Time == nil && c.Records == 0 {
		return // the state has not been loaded yet
	}
	e.say(api.TopicRecords, "%d read = %d aggregated + %d skipped + %d late + %d rejected.",
		c.Records, c.Aggregated, c.Skipped, c.Late, c.Rejected)
	if c.Duplicates > 0 {
		e.say(api.TopicRecords, "`dedupe` has dropped %s.", humanize.Count(c.Duplicates, "duplicate"))
	}
	if c.Redriven > 0 {
		e.say(api.TopicRecords, "Of those, %d were rejected records read again by a redrive.", c.Redriven)
	}
	if c.Late > 0 && e.Pipeline.Late.Subject == "" {
		e.say(api.TopicRecords, "Late records are discarded: "+
			"`late.subject` would keep them, and more `watermark.lag` or `late.allowed` would count them.")
	}
	text := fmt.Sprintf("%d sent, and %s open", c.Results, humanize.Count(e.Status.OpenWindows, "window"))
	if c.RejectedWindows > 0 {
		text += fmt.Sprintf("; %s rejected, with no result", humanize.Count(c.RejectedWindows, "window"))
	}
	e.say(api.TopicResults, "%s.", text)
	if s := e.Status; s.StateOnDisk > 0 {
		e.say(api.TopicResults, "Their state takes %s in memory, and %s more is on disk.",
			humanize.RoundedSize(s.StateInMemory), humanize.RoundedSize(s.StateOnDisk))
	}
	if queued := e.Status.Queued; queued > 0 && e.Status.Phase == runner.Waiting {
		e.say(api.TopicResults, "Made, but not yet stored in the sink: %d more.", queued)
	}
}
