package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// shardsAndHosts says how many shards are in the pipeline's state, and on which hosts.
func (e *explanation) shardsAndHosts() string {
	var hosts []string
	n := 0
	for _, shard := range e.Shards {
		if s := &shard.Status; s.Phase == e.Status.Phase {
			n++
			if s.Host != "" && !slices.Contains(hosts, s.Host) {
				hosts = append(hosts, s.Host)
			}
		}
	}
	text := fmt.Sprintf(" in %d of its %d shards", n, len(e.Shards))
	if n == len(e.Shards) {
		text = fmt.Sprintf(" as %d shards", n)
	}
	slices.Sort(hosts)
	switch len(hosts) {
	case 0:
		return text
	case 1:
		return text + " on host " + hosts[0]
	}
	return text + " on hosts " + strings.Join(hosts, ", ")
}

func (e *explanation) shard(n int) *explanation { return &explanation{Report: e.Shards[n]} }

// holdingShard returns the shard that holds the pipeline back, or nil if no single shard does. If a downstream pipeline is waiting
// for a certain shard, trailing is that shard's number, and it is preferred.
func (e *explanation) holdingShard(trailing *int) *explanation {
	x := e.Status.Time
	switch {
	case e.Shards == nil, e.Alike() && (e.Status.Phase != runner.Running || e.Status.Counts.Records == 0):
		return nil
	case trailing != nil && *trailing < len(e.Shards):
		return e.shard(*trailing)
	case e.Status.Phase == runner.Running && x != nil && x.HeldBy != nil:
		return e.shard(*x.HeldBy.Shard)
	}
	return &explanation{Report: e.Worst()}
}

// sharded explains the shard whose window fires next, and the shard that holds the pipeline's watermark back.
func (e *explanation) sharded() {
	if unrouted := e.Unrouted; unrouted != nil {
		e.say(api.TopicState, "Stream %s holds records that no shard reads, such as one on %s: "+
			"`{shard}` must be a number from 0 to %d there, as `partition(%d,…)` in a subject transform makes it.",
			unrouted.Stream, unrouted.Subject, e.Pipeline.Groups()-1, e.Pipeline.Groups())
	}
	x, holder := e.Status.Time, e.holdingShard(nil)
	var next *explanation
	if x == nil || x.Next == nil {
		e.window()
	} else {
		next = e.shard(slices.IndexFunc(e.Shards, func(r *status.Report) bool {
			return r.Status.Time != nil && r.Status.Time.Next == x.Next
		}))
		if holder != nil && holder.Status.Time != nil && holder.Status.Time.Next != nil &&
			holder.Status.Time.Next.Needs.Equal(x.Next.Needs) {
			next = e.shard(*holder.Status.Shard)
		}
		next.window()
		if holder != nil && holder.Report != next.Report && e.Status.Phase == runner.Running {
			next.why()
		}
		e.quote(next.title(), next)
	}
	if holder == nil {
		e.why()
		return
	}
	if e.Status.Phase == runner.Running && x != nil {
		ahead := e.Shards[0].Watermark()
		for _, shard := range e.Shards {
			if w := shard.Watermark(); w.After(ahead) {
				ahead = w
			}
		}
		const effect = "holds back the watermark of %s, and so any pipeline that reads it"
		switch own := holder.Watermark(); {
		case own.IsZero():
			e.say(api.TopicWhy, "%s "+effect+": it has none yet. The other shards' windows fire without it.",
				Capitalize(holder.title()), e.Definition.Name)
		case ahead.Sub(own) > silentAfter:
			e.say(api.TopicWhy, "%s "+effect+": it is %s behind the foremost shard.",
				Capitalize(holder.title()), e.Definition.Name, humanize.RoundedDuration(ahead.Sub(own)))
		case next == nil || next.Report != holder.Report:
			return // no shard is far behind the others
		}
	}
	holder.whyNoProgress()
	e.quote(holder.title(), holder)
}

func (e *explanation) title() string { return fmt.Sprint("shard ", *e.Status.Shard) }

// emptyShard explains a shard that has not read any record.
func (e *explanation) emptyShard() {
	e.say(api.TopicWhy, "It is empty: no record has been read from %s.", e.sourceNames())
	if wait := e.Pipeline.Watermark.MaxWait; wait > 0 {
		e.say(api.TopicFix, "Its watermark follows the clock, `watermark.max_wait` (%s) behind.", humanize.Duration(wait))
		return
	}
	e.say(api.TopicFix, "Set `watermark.max_wait: 5m` to move its watermark with the clock. "+
		"If it should have records, check that the stream's transform has `partition(%d,…)`.", e.Pipeline.Groups())
}

// resharding says what a change in the number of shards waits for.
func (e *explanation) resharding() {
	r := e.Resharding
	which, task := "former", "hand over"
	if r.Stage == stored.TakingOver {
		which, task = "new", "take over"
	}
	var numbers []string
	for _, shard := range r.Awaited {
		numbers = append(numbers, strconv.Itoa(shard))
	}
	noun := "shard"
	if len(numbers) > 1 {
		noun = "shards"
	}
	e.say(api.TopicState, "It is going from %d to %d shards, and waits for %s %s %s to %s the open windows. "+
		"Until that is done, the figures are those of the former shards.", r.From, r.To, which, noun, strings.Join(numbers, ", "), task)
	e.why()
}
