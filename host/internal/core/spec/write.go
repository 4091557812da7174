package spec

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// YAML returns the pipeline as canonical text, which [Parse] reads back to an
// equal pipeline. Defaults other than zero are written out, so that a stored
// pipeline keeps its meaning if they change. The CPU weight and the state's
// memory are exceptions: no result depends on them, and older hosts do not know them.
func (p *Pipeline) YAML() []byte {
	sources := &yamlnode.Node{Kind: yamlnode.List}
	for _, s := range p.Sources {
		start := humanize.OptionalTime(s.Start)
		if s.Latest {
			start = "latest"
		}
		if s.Sharded != nil {
			s.Subjects = s.Sharded
		}
		sources.Items = append(sources.Items, newMap().str("name", s.Alias).str("stream", s.Stream).list("subjects", s.Subjects).
			str("pipeline", s.Pipeline).str("start", start).str("until", humanize.OptionalTime(s.Until)).Node)
	}
	mode := "updates"
	if p.Emit.Final {
		mode = "final"
	}
	dedupe := newMap()
	if p.Dedupe != nil {
		dedupe.str("within", humanize.Duration(p.Dedupe.Within))
	}
	w := &p.Window
	root := newMap().str("name", p.Name).str("description", p.Description).str("owner", p.Owner).
		labels("labels", p.Labels).
		nest("sla", newMap().duration("freshness", p.Freshness)).
		add("sources", sources).add("tables", p.tablesNode()).
		nest("plugin", newMap().str("ref", p.Plugin.Ref).add("config", yamlnode.FromJSON(p.Plugin.Config))).
		nest("dedupe", dedupe).
		nest("watermark", p.Watermark.mapping()).
		nest("window", newMap().str("type", string(w.Type)).duration("size", w.Size).duration("slide", w.Slide).duration("step", w.Step).
			duration("offset", w.Offset).duration("gap", w.Gap).str("unit", string(w.Unit)).str("time_zone", w.TimeZone)).
		nest("late", newMap().duration("allowed", p.Late.Allowed).duration("coalesce", p.Late.Coalesce).str("subject", p.Late.Subject)).
		nest("rejected", newMap().str("subject", p.Rejected.Subject)).
		nest("emit", newMap().str("mode", mode).duration("early", p.Emit.Early).duration("empty", p.Emit.Empty)).
		nest("sink", newMap().str("stream", p.Sink.Stream).str("subject", p.Sink.Subject).integer("replicas", p.Sink.Replicas).
			integer("min_replicas", p.Sink.MinReplicas).str("guarantee", string(p.Sink.Guarantee)).str("bucket", p.Sink.Bucket).
			integer("pack", p.Sink.Pack)).
		nest("batch", newMap().duration("linger", p.Linger)).
		nest("limits", p.Limits.mapping()).
		labels("placement", p.Placement).
		integer("shards", p.Shards).integer("key_groups", p.KeyGroups)
	return root.YAML()
}

func (l *Limits) mapping() mapBuilder {
	n := newMap().size("memory", l.Memory).size("state", l.State)
	if l.StateMemory != defaultStateMemory {
		n.size("state_memory", l.StateMemory)
	}
	if l.CPUWeight != limit.DefaultCPUWeight {
		n.integer("cpu_weight", l.CPUWeight)
	}
	if l.CPUMax > 0 {
		n.put("cpu_max", yamlnode.Bare, strconv.FormatFloat(l.CPUMax, 'f', -1, 64))
	}
	return n
}

func (w *Watermark) mapping() mapBuilder {
	by := string(w.PartitionBy.Kind)
	switch w.PartitionBy.Kind {
	case ByToken:
		by += ":" + strconv.Itoa(w.PartitionBy.Token)
	case ByHeader:
		by += ":" + w.PartitionBy.Header
	}
	n := newMap()
	if w.PerKey {
		n.str("scope", "key")
	}
	n.str("strategy", string(w.Strategy)).duration("lag", w.Lag)
	if w.Completeness > 0 {
		n.put("completeness", yamlnode.Bare, strconv.FormatFloat(w.Completeness, 'f', -1, 64))
	}
	n.duration("max_lag", w.MaxLag).str("partition_by", by).list("partitions", w.Partitions).
		duration("idle_timeout", w.IdleTimeout).duration("advance_on_silence", w.AdvanceOnSilence).
		duration("max_wait", w.MaxWait).duration("interval", w.Interval).duration("max_future", w.MaxFuture)
	if w.MaxFuture == 0 {
		n.str("max_future", "off")
	}
	return n
}

// mapBuilder builds a YAML map. Each method adds a key unless its value is zero or empty.
type mapBuilder struct{ *yamlnode.Node }

func newMap() mapBuilder { return mapBuilder{&yamlnode.Node{Kind: yamlnode.Map}} }

func (m mapBuilder) add(key string, value *yamlnode.Node) mapBuilder {
	if value.HasChildren() {
		m.Entries = append(m.Entries, yamlnode.Entry{Key: key, Value: value})
	}
	return m
}

func (m mapBuilder) put(key string, kind yamlnode.Kind, text string) mapBuilder {
	if text != "" {
		m.Entries = append(m.Entries, yamlnode.Entry{Key: key, Value: &yamlnode.Node{Kind: kind, Text: text}})
	}
	return m
}

func (m mapBuilder) nest(key string, inner mapBuilder) mapBuilder { return m.add(key, inner.Node) }

func (m mapBuilder) str(key, text string) mapBuilder { return m.put(key, yamlnode.String, text) }

func (m mapBuilder) list(key string, texts []string) mapBuilder {
	list := &yamlnode.Node{Kind: yamlnode.List}
	for _, text := range texts {
		list.Items = append(list.Items, &yamlnode.Node{Kind: yamlnode.String, Text: text})
	}
	return m.add(key, list)
}

// labels keeps a label whose value is empty.
func (m mapBuilder) labels(key string, texts map[string]string) mapBuilder {
	labels := newMap()
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		labels.Entries = append(labels.Entries, yamlnode.Entry{Key: name, Value: &yamlnode.Node{Kind: yamlnode.String, Text: texts[name]}})
	}
	return m.nest(key, labels)
}

func (m mapBuilder) duration(key string, d time.Duration) mapBuilder {
	if d == 0 {
		return m
	}
	return m.str(key, humanize.Duration(d))
}

func (m mapBuilder) size(key string, size int64) mapBuilder {
	if size == 0 {
		return m
	}
	return m.str(key, humanize.Bytes(size))
}

func (m mapBuilder) integer(key string, i int) mapBuilder {
	if i == 0 {
		return m
	}
	return m.put(key, yamlnode.Bare, strconv.Itoa(i))
}
