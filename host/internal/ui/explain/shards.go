package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// spread words which shards are in the pipeline's state, and where.
func (a *account) spread() string {
	var hosts []string
	n := 0
	for _, shard := range a.Shards {
		if s := &shard.Status; s.Phase == a.Status.Phase {
			if n++; s.Host != "" && !slices.Contains(hosts, s.Host) {
				hosts = append(hosts, s.Host)
			}
		}
	}
	text := fmt.Sprintf(" in %d of its %d shards", n, len(a.Shards))
	if n == len(a.Shards) {
		text = fmt.Sprintf(" as %d shards", n)
	}
	switch slices.Sort(hosts); len(hosts) {
	case 0:
		return text
	case 1:
		return text + " on host " + hosts[0]
	}
	return text + " on hosts " + strings.Join(hosts, ", ")
}

func (a *account) shard(n int) *account { return &account{Report: a.Shards[n]} }

// holder returns the shard that a reader has found to trail, or else the one
// that holds the pipeline's watermark. It is nil if no one shard is to blame.
func (a *account) holder(trailing *int) *account {
	x := a.Status.Time
	switch {
	case a.Shards == nil, a.Alike() && (a.Status.Phase != runner.Running || a.Status.Counts.Records == 0):
		return nil
	case trailing != nil && *trailing < len(a.Shards):
		return a.shard(*trailing)
	case a.Status.Phase == runner.Running && x != nil && x.HeldBy != nil:
		return a.shard(*x.HeldBy.Shard)
	}
	return &account{Report: a.Worst()}
}

// sharded tells of the shard whose window is next, and of the one that holds the pipeline back.
func (a *account) sharded() {
	if stray := a.Stray; stray != nil {
		a.say(api.TopicState, "Stream %s holds records that no shard reads, such as one on %s: `{shard}` must be a number from 0 to %d there, as `partition(%d,…)` in a subject transform makes it.",
			stray.Stream, stray.Subject, a.Pipeline.Shards-1, a.Pipeline.Shards)
	}
	x, holder := a.Status.Time, a.holder(nil)
	var next *account
	if x == nil || x.Next == nil {
		a.window()
	} else {
		next = a.shard(slices.IndexFunc(a.Shards, func(r *status.Report) bool { return r.Status.Time != nil && r.Status.Time.Next == x.Next }))
		if holder != nil && holder.Status.Time != nil && holder.Status.Time.Next != nil && holder.Status.Time.Next.Needs.Equal(x.Next.Needs) {
			next = a.shard(*holder.Status.Shard)
		}
		if next.window(); holder != nil && holder.Report != next.Report && a.Status.Phase == runner.Running {
			next.why()
		}
		a.quote(next.title(), next)
	}
	if holder == nil {
		a.why()
		return
	}
	if a.Status.Phase == runner.Running && x != nil {
		ahead := a.Shards[0].Watermark()
		for _, shard := range a.Shards {
			if w := shard.Watermark(); w.After(ahead) {
				ahead = w
			}
		}
		const effect = "holds back the watermark of %s, and so any pipeline that reads it"
		switch own := holder.Watermark(); {
		case own.IsZero():
			a.say(api.TopicWhy, "%s "+effect+": it has none yet. The other shards' windows fire without it.", Capitalize(holder.title()), a.Definition.Name)
		case ahead.Sub(own) > quietFor:
			a.say(api.TopicWhy, "%s "+effect+": it is %s behind the foremost shard.", Capitalize(holder.title()), a.Definition.Name, humanize.RoundedDuration(ahead.Sub(own)))
		case next == nil || next.Report != holder.Report:
			return // the shards keep pace
		}
	}
	holder.standstill()
	a.quote(holder.title(), holder)
}

func (a *account) title() string { return fmt.Sprint("shard ", *a.Status.Shard) }

// emptyShard is for a shard that has had no record.
func (a *account) emptyShard() {
	a.say(api.TopicWhy, "It is empty: no record has been read from %s.", a.reads())
	if wait := a.Pipeline.Watermark.MaxWait; wait > 0 {
		a.say(api.TopicFix, "Its watermark follows the clock, `watermark.max_wait` (%s) behind.", humanize.Duration(wait))
		return
	}
	a.say(api.TopicFix, "Set `watermark.max_wait: 5m` to move its watermark with the clock. If it should have records, check that the stream's transform has `partition(%d,…)`.", a.Pipeline.Shards)
}
