package spec

import (
	"cmp"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// This file refuses the settings that cannot work together, and says why.

func (p *Pipeline) checkKeyScope(s section) {
	w := &p.Watermark
	if !w.PerKey {
		return
	}
	if w.MaxWait == 0 {
		s.fail("max_wait", `is needed with "scope: key", to close the windows of a key that never returns; add it, as in "max_wait: 24h"`)
	}
	for _, refused := range []struct {
		key string
		set bool
		why string
	}{
		{"strategy", w.Strategy == Punctuated, "a plugin's watermarks belong to no key; use bounded"},
		{"strategy", w.Strategy == Adaptive, "most keys have too few events to learn a lag from; use bounded"},
		{"partition_by", w.PartitionBy.Kind != ByNone, "each key has a watermark of its own already; remove it"},
		{"idle_timeout", w.IdleTimeout > 0, "a silent key holds no other back; remove it"},
		{"advance_on_silence", w.AdvanceOnSilence > 0, "it would make the backlog of a key that is offline late; lower max_wait instead"},
		{"interval", w.Interval > 0, "a key's watermark moves with each of its events; remove it"},
		{"scope", slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Pipeline != "" }),
			"a pipeline source hands over one watermark for all keys; remove scope"},
	} {
		if refused.set {
			s.fail(refused.key, `does not go with "scope: key" here, because %s`, refused.why)
		}
	}
}

func (p *Pipeline) checkCoalesce(s section) {
	switch {
	case p.Late.Coalesce == 0:
	case p.Emit.Final:
		s.fail("coalesce", `"mode: final" gives one result for each window, so there are no corrections; remove coalesce, or set "mode: updates"`)
	case p.Late.Allowed == 0 && s.valid("allowed"):
		s.fail("coalesce", `there are no corrections without late.allowed; add it, as in "allowed: 1h"`)
	}
}

func (p *Pipeline) checkEmpty(s section) {
	switch most := p.Emit.Empty / max(p.Window.Spacing(), 1); {
	case p.Emit.Empty == 0:
	case p.Window.Type == Session:
		s.fail("empty", "a session is made of its events, so none is empty; remove empty, or use tumbling windows")
	case most > limit.WindowsPerEvent:
		s.fail("empty", "lets one event cause more than %d empty windows, the limit; use at most %s, or longer windows",
			limit.WindowsPerEvent, humanize.Duration(limit.WindowsPerEvent*p.Window.Spacing()))
	}
}

func (p *Pipeline) checkSinkBucket(s section) {
	if slices.Contains(p.Buckets(), p.Sink.Bucket) {
		s.fail("bucket", "is also a table of this pipeline, so its results would depend on when it writes them; use another bucket")
	}
}

// Spacing returns how far apart windows end, or for calendar windows a lower bound. For sessions it is the gap.
func (w Window) Spacing() time.Duration { return cmp.Or(w.Slide, w.Step, w.Size, w.Gap, 23*time.Hour) }

// NeedsMerge reports whether the plugin has to merge accumulators for these windows.
func (w Window) NeedsMerge() bool { return w.Type == Session || w.Overlaps() }

// Overlaps reports whether an event can be in several windows, each of which is then merged from panes.
func (w Window) Overlaps() bool { return w.Type == Sliding || w.Type == Cumulative }

// UsesNewerKeys reports whether the pipeline has a key that hosts of the first release do not know, and that changes its results.
func (p *Pipeline) UsesNewerKeys() bool {
	return p.KeyGroups > 0 || p.Tables != nil || p.Dedupe != nil || p.Watermark.PerKey || p.Window.Type == Cumulative ||
		p.Late.Coalesce > 0 || p.Emit.Empty > 0 || p.Sink.Bucket != "" || p.Sink.Pack > 0 ||
		slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Alias != "" })
}
