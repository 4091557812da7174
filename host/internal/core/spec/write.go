package spec

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml/token"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// YAML returns the pipeline as canonical text, which [Parse] reads back to an
// equal pipeline. Defaults other than zero are written out, so that a stored
// pipeline keeps its meaning if they change. The CPU weight is the exception:
// it only counts against other pipelines', and stored texts do not have it.
func (p *Pipeline) YAML() []byte {
	sources := &node{kind: listNode}
	for _, s := range p.Sources {
		start := humanize.OptionalTime(s.Start)
		if s.Latest {
			start = "latest"
		}
		if s.Sharded != nil {
			s.Subjects = s.Sharded
		}
		sources.items = append(sources.items, newMap().str("stream", s.Stream).list("subjects", s.Subjects).
			str("pipeline", s.Pipeline).str("start", start).str("until", humanize.OptionalTime(s.Until)))
	}
	config := json.NewDecoder(bytes.NewReader(p.Plugin.Config))
	config.UseNumber()
	mode := "updates"
	if p.Emit.Final {
		mode = "final"
	}
	w := &p.Window
	root := newMap().str("name", p.Name).str("description", p.Description).str("owner", p.Owner).
		labels("labels", p.Labels).
		nest("sla", newMap().duration("freshness", p.Freshness)).
		nest("sources", sources).
		nest("plugin", newMap().str("ref", p.Plugin.Ref).nest("config", decodeJSON(config))).
		nest("watermark", p.Watermark.node()).
		nest("window", newMap().str("type", string(w.Type)).duration("size", w.Size).duration("slide", w.Slide).
			duration("offset", w.Offset).duration("gap", w.Gap).str("unit", string(w.Unit)).str("time_zone", w.TimeZone)).
		nest("late", newMap().duration("allowed", p.Late.Allowed).str("subject", p.Late.Subject)).
		nest("rejected", newMap().str("subject", p.Rejected.Subject)).
		nest("emit", newMap().str("mode", mode).duration("early", p.Emit.Early)).
		nest("sink", newMap().str("stream", p.Sink.Stream).str("subject", p.Sink.Subject).integer("replicas", p.Sink.Replicas).
			integer("min_replicas", p.Sink.MinReplicas).str("guarantee", string(p.Sink.Guarantee))).
		nest("batch", newMap().duration("linger", p.Linger)).
		nest("limits", p.Limits.node()).
		labels("placement", p.Placement).
		integer("shards", p.Shards)
	return root.appendYAML(nil, "", "")
}

func (l *Limits) node() *node {
	n := newMap().size("memory", l.Memory).size("state", l.State)
	if l.CPUWeight != limit.DefaultCPUWeight {
		n.integer("cpu_weight", l.CPUWeight)
	}
	if l.CPUMax > 0 {
		n.put("cpu_max", bareNode, strconv.FormatFloat(l.CPUMax, 'f', -1, 64))
	}
	return n
}

func (w *Watermark) node() *node {
	by := string(w.PartitionBy.Kind)
	switch w.PartitionBy.Kind {
	case ByToken:
		by += ":" + strconv.Itoa(w.PartitionBy.Token)
	case ByHeader:
		by += ":" + w.PartitionBy.Header
	}
	n := newMap().str("strategy", string(w.Strategy)).duration("lag", w.Lag)
	if w.Completeness > 0 {
		n.put("completeness", bareNode, strconv.FormatFloat(w.Completeness, 'f', -1, 64))
	}
	n.duration("max_lag", w.MaxLag).str("partition_by", by).list("partitions", w.Partitions).
		duration("idle_timeout", w.IdleTimeout).duration("advance_on_silence", w.AdvanceOnSilence).
		duration("max_wait", w.MaxWait).duration("interval", w.Interval).duration("max_future", w.MaxFuture)
	if w.MaxFuture == 0 {
		n.str("max_future", "off")
	}
	return n
}

// The methods below add a key to a map unless its value is zero.

func newMap() *node { return &node{kind: mapNode} }

func (n *node) put(key string, kind nodeKind, text string) *node {
	if text != "" {
		n.entries = append(n.entries, entry{key: key, value: &node{kind: kind, text: text}})
	}
	return n
}

func (n *node) empty() bool { return len(n.entries)+len(n.items) == 0 }

func (n *node) nest(key string, value *node) *node {
	if !value.empty() {
		n.entries = append(n.entries, entry{key: key, value: value})
	}
	return n
}

func (n *node) str(key, text string) *node { return n.put(key, textNode, text) }

func (n *node) list(key string, texts []string) *node {
	list := &node{kind: listNode}
	for _, text := range texts {
		list.items = append(list.items, &node{kind: textNode, text: text})
	}
	return n.nest(key, list)
}

func (n *node) labels(key string, texts map[string]string) *node {
	labels := newMap()
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		labels.entries = append(labels.entries, entry{key: name, value: &node{kind: textNode, text: texts[name]}})
	}
	return n.nest(key, labels)
}

func (n *node) duration(key string, d time.Duration) *node {
	if d == 0 {
		return n
	}
	return n.put(key, textNode, humanize.Duration(d))
}

func (n *node) size(key string, size int64) *node {
	if size == 0 {
		return n
	}
	return n.put(key, textNode, humanize.Bytes(size))
}

func (n *node) integer(key string, i int) *node {
	if i == 0 {
		return n
	}
	return n.put(key, bareNode, strconv.Itoa(i))
}

// appendYAML writes a list or a map in block style. Its first line starts with lead, and the others with indent.
func (n *node) appendYAML(dst []byte, lead, indent string) []byte {
	for _, item := range n.items {
		if item.empty() {
			dst = append(dst, lead+"- "+item.inline()+"\n"...)
		} else {
			dst = item.appendYAML(dst, lead+"- ", indent+"  ")
		}
		lead = indent
	}
	for _, e := range n.entries {
		dst = append(dst, lead+scalarYAML(e.key)+":"...)
		if e.value.empty() {
			dst = append(dst, " "+e.value.inline()+"\n"...)
		} else {
			dst = e.value.appendYAML(append(dst, '\n'), indent+"  ", indent+"  ")
		}
		lead = indent
	}
	return dst
}

func (n *node) inline() string {
	if n.kind == textNode {
		return scalarYAML(n.text)
	}
	return string(n.appendJSON(nil))
}

var plainSafe = regexp.MustCompile(`^[A-Za-z0-9$_]([A-Za-z0-9$_./()-]|[: ][A-Za-z0-9])*$`)

func scalarYAML(text string) string {
	if plainSafe.MatchString(text) && plainNode(text).kind == textNode && token.ToNumber(text) == nil {
		return text
	}
	// Go's escapes are YAML's too, given valid UTF-8.
	return strconv.Quote(strings.ToValidUTF8(text, "\ufffd"))
}
