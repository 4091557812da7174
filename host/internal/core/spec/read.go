package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zones must be known on machines that have no database of them

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

const (
	defaultMaxFuture   = time.Hour
	defaultState       = 1 << 30
	defaultStateMemory = 512 << 20

	wasmPage     = 64 << 10
	mostReplicas = 5 // JetStream's bound
)

// A name has to be one subject token and a key-value key.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

// IsName reports whether a text can name a pipeline, a source or a table.
func IsName(text string) bool { return namePattern.MatchString(text) && len(text) <= limit.NameBytes }

func readPipeline(r *yamlnode.Report, root *yamlnode.Node, p *Pipeline) {
	if root.Kind != yamlnode.Map {
		r.Addf(root.At, "expected a pipeline, with the keys name, plugin and window, not %s; separate several pipelines with a line of ---",
			root.Describe())
		return
	}
	top := section{report: r, faulty: map[string]bool{}}.open("", root)
	// Every section is opened first, so that a misplaced key is not also reported as missing.
	sections := map[string]section{}
	for _, name := range []string{"sla", "plugin", "dedupe", "watermark", "window", "late", "rejected", "emit", "sink", "batch", "limits"} {
		sections[name] = top.section(name)
	}
	top.require("name", "orders-per-5m")
	top.require("plugin", "{ref: builtin:stats, config: …}")
	top.require("window", "{type: tumbling, size: 5m}")

	p.Name = readName(top, "name", "pipeline")
	p.Description, p.Owner = top.prose("description"), top.prose("owner")
	p.Labels = readLabels(top, "labels", "{tier: gold}")
	p.Freshness = sections["sla"].timer("freshness", 0)
	p.Shards, p.KeyGroups = readShards(top)
	p.Sources = readSources(top, p)
	p.Tables = readTables(top)
	p.Plugin = readPlugin(sections["plugin"])
	if top.has("dedupe") {
		sections["dedupe"].require("within", "10m")
		p.Dedupe = &Dedupe{Within: sections["dedupe"].duration("within")}
	}
	p.Watermark = readWatermark(sections["watermark"])
	p.Window = readWindow(sections["window"])
	p.Late = readLate(sections["late"])
	p.Rejected.Subject = sections["rejected"].text("subject")
	p.Emit = readEmit(sections["emit"])
	p.Sink = readSink(sections["sink"])
	p.Linger = sections["batch"].duration("linger")
	p.Limits = readLimits(sections["limits"])
	p.Placement = readLabels(top, "placement", "{zone: a}")
	p.checkKeyScope(sections["watermark"])
	p.checkCoalesce(sections["late"])
	p.checkEmpty(sections["emit"])
	p.checkSinkBucket(sections["sink"])
}

func readLate(s section) Late {
	return Late{Allowed: s.duration("allowed"), Coalesce: s.timer("coalesce", 0), Subject: s.text("subject")}
}

func readLimits(s section) Limits {
	return Limits{
		Memory:      s.size("memory", limit.DefaultGuestMemory, wasmPage, limit.GuestMemory),
		State:       s.size("state", defaultState, 1<<10, 1<<50),
		StateMemory: s.size("state_memory", defaultStateMemory, 1<<10, 1<<50),
		CPUWeight:   cmp.Or(s.integer("cpu_weight", 1, limit.CPUWeight), limit.DefaultCPUWeight),
		CPUMax:      readCPUMax(s),
	}
}

func readCPUMax(s section) float64 {
	want := fmt.Sprintf("a number of cores from %v up, such as 0.5, or 0 for no cap", limit.MinCPUMax)
	text, ok := s.scalar("cpu_max", want)
	cores, err := strconv.ParseFloat(text, 64)
	if inRange := cores == 0 || cores >= limit.MinCPUMax && !math.IsInf(cores, 1); ok && (err != nil || !inRange) {
		s.fail("cpu_max", "expected %s, not %s", want, quote(text))
	}
	return cores
}

func readName(s section, key, of string) string {
	name := s.text(key)
	if name != "" && !IsName(name) {
		s.fail(key, "%s cannot name a %s; use up to %d of A-Z, a-z, 0-9, - and _, starting with a letter or a digit",
			quote(name), of, limit.NameBytes)
	}
	return name
}

func readLabels(top section, key, example string) map[string]string {
	n := top.node.Child(key)
	if n == nil || n.Kind == yamlnode.Null {
		return nil
	}
	if n.Kind != yamlnode.Map {
		top.fail(key, "expected a map such as %s, not %s", example, n.Describe())
	}
	if len(n.Entries) == 0 {
		return nil
	}
	labels := map[string]string{}
	for _, e := range n.Entries {
		if !e.Value.IsScalar() {
			top.report.Addf(e.At, "%s: expected text for %s, as in %s, not %s", key, quote(e.Key), example, e.Value.Describe())
		}
		labels[e.Key] = e.Value.Text
	}
	return labels
}

func readSources(top section, p *Pipeline) []Source {
	n := top.node.Child("sources")
	if n == nil || n.Kind == yamlnode.Null {
		return nil
	}
	if n.Kind != yamlnode.List {
		top.fail("sources", `expected a list, not %s; start each source with a dash, as in "- stream: ORDERS"`, n.Describe())
	}
	var sources []Source
	var sections []section
	for _, item := range n.Items {
		s := section{report: top.report, faulty: map[string]bool{}}.open("sources", item)
		source := Source{
			Alias: readName(s, "name", "source"), Stream: s.text("stream"), Subjects: s.list("subjects"),
			Pipeline: readName(s, "pipeline", "pipeline"),
			Start:    s.instant("start", "earliest", "latest"), Until: s.instant("until", "never"),
		}
		source.Latest = s.has("start") && item.Child("start").Text == "latest"
		switch {
		case !s.has("pipeline") && s.valid("pipeline"):
			s.require("stream", "ORDERS")
		case s.has("stream"):
			s.fail("pipeline", "a source is a stream or a pipeline, not both; start the second with a dash of its own")
		case s.has("subjects"):
			s.fail("subjects", "a pipeline's results are read whole; remove subjects")
		case source.Pipeline == p.Name:
			s.fail("pipeline", "a pipeline cannot read its own results; name another")
		case slices.ContainsFunc(sources, func(other Source) bool { return other.Pipeline == source.Pipeline }):
			s.fail("pipeline", "%s is listed twice, so its results would count twice; remove one", source.Pipeline)
		}
		// Two sources on one stream may both go without a name.
		if slices.ContainsFunc(sources, func(other Source) bool { return other.Name() == source.Name() && other.Alias+source.Alias != "" }) {
			s.fail("name", "%s names two sources; give each its own", source.Name())
		}
		if !source.Until.IsZero() && !source.Until.After(source.Start) {
			s.fail("until", "must be after start")
		}
		sources, sections = append(sources, source), append(sections, s)
	}
	if top.valid("shards", "key_groups") {
		p.splitSources(sources, sections)
	}
	return sources
}

func readPlugin(s section) Plugin {
	s.require("ref", "builtin:stats")
	plugin := Plugin{Ref: s.text("ref"), Config: json.RawMessage("{}")}
	switch config := s.node.Child("config"); {
	case config == nil || config.Kind == yamlnode.Null:
	case config.Kind == yamlnode.Map:
		plugin.Config = config.JSON()
	default:
		s.fail("config", "expected a map of the plugin's settings, not %s", config.Describe())
	}
	return plugin
}

func readWatermark(s section) Watermark {
	w := Watermark{
		PerKey:           choice(s, "scope", "pipeline", "key") == "key",
		Strategy:         choice(s, "strategy", Bounded, Punctuated, Adaptive),
		Lag:              s.duration("lag"),
		PartitionBy:      readPartitionBy(s),
		Partitions:       s.list("partitions"),
		IdleTimeout:      s.timer("idle_timeout", 0),
		AdvanceOnSilence: s.timer("advance_on_silence", 0),
		MaxWait:          s.timer("max_wait", 0),
		Interval:         s.timer("interval", 0),
		MaxFuture:        s.timer("max_future", defaultMaxFuture),
	}
	if w.Strategy == Adaptive {
		w.Completeness, w.MaxLag = readCompleteness(s), s.length("max_lag", "1m")
		if w.MaxLag < w.Lag {
			s.fail("max_lag", "is less than lag (%s), from which the adaptive lag starts; raise it", humanize.Duration(w.Lag))
		}
	} else if s.valid("strategy") {
		for _, name := range []string{"completeness", "max_lag"} {
			if s.has(name) {
				s.fail(name, `only the adaptive strategy uses it; set "strategy: adaptive", or remove it`)
			}
		}
	}
	if w.PartitionBy.Kind == ByNone && s.has("partition_by") {
		w.Partitions = nil // no record could belong to them, so the watermark would wait for ever
	}
	if len(w.Partitions) > 0 && w.PartitionBy.Kind == ByNone && s.valid("partition_by") {
		s.fail("partitions", "needs partition_by, to say where a record's partition comes from: subject, token:N, header:NAME or plugin")
	}
	for _, name := range w.Partitions {
		if len(name) > limit.PartitionBytes {
			s.fail("partitions", "%s is longer than %d bytes, the limit", quote(name), limit.PartitionBytes)
		}
	}
	return w
}

func readCompleteness(s section) float64 {
	const want = "a percentage above 0 and below 100, such as 99.5%"
	s.require("completeness", "99.5%")
	text, ok := s.scalar("completeness", want)
	number := text
	if percent, is := strings.CutSuffix(text, "%"); is {
		number = strings.TrimSpace(percent) + "e-2" // dividing would round twice
	}
	share, err := strconv.ParseFloat(number, 64)
	if inRange := share > 0 && share < 1; ok && (err != nil || !inRange) {
		s.fail("completeness", "expected %s, not %s", want, quote(text))
	}
	return share
}

var headerPattern = regexp.MustCompile(`^[!-9;-~]+$`)

func readPartitionBy(s section) PartitionBy {
	const want = "none, subject, token:N, header:NAME or plugin"
	text, ok := s.scalar("partition_by", want)
	kind, argument, hasArgument := strings.Cut(text, ":")
	by := PartitionBy{Kind: PartitionKind(kind)}
	argument = strings.TrimSpace(argument)
	switch {
	case !ok:
		by.Kind = ByNone
	case by.Kind == ByToken:
		by.Token, _ = strconv.Atoi(argument)
		if by.Token < 1 || by.Token > limit.PipelineSubjectBytes {
			s.fail("partition_by", "%s needs the number of a subject token, counted from 1, as in token:2", quote(text))
		}
	case by.Kind == ByHeader:
		by.Header = argument
		if !headerPattern.MatchString(argument) {
			s.fail("partition_by", "%s needs the name of a header, as in header:Camera-Id", quote(text))
		}
	case hasArgument || !slices.Contains([]PartitionKind{ByNone, BySubject, ByPlugin}, by.Kind):
		if meant := Suggest(text, []string{"none", "subject", "plugin"}); meant != "" {
			s.fail("partition_by", "unknown value %s; did you mean %q?", quote(text), meant)
		}
		s.fail("partition_by", "unknown value %s; use %s (for a field, use plugin, and name the field in plugin.config)", quote(text), want)
	}
	return by
}

var windowKeys = map[WindowType][]string{
	Tumbling:   {"size", "offset"},
	Sliding:    {"size", "slide", "offset"},
	Cumulative: {"size", "step", "offset"},
	Session:    {"gap"},
	Calendar:   {"unit", "time_zone"},
}

func readWindow(s section) Window {
	likely := Tumbling
	switch {
	case s.has("slide"):
		likely = Sliding
	case s.has("step"):
		likely = Cumulative
	case s.has("gap"):
		likely = Session
	case s.has("unit") || s.has("time_zone"):
		likely = Calendar
	}
	s.require("type", string(likely))
	w := Window{Type: choice(s, "type", Tumbling, Sliding, Cumulative, Session, Calendar)}
	if !s.has("type") || !s.valid("type") {
		w.Type = likely
	}
	for _, name := range keysOf("window")[1:] {
		if s.has(name) && !slices.Contains(windowKeys[w.Type], name) && s.valid("type") {
			fix := "remove it"
			if slices.Contains(windowKeys[likely], name) {
				fix += `, or set "type: ` + string(likely) + `"`
			}
			s.fail(name, "a %s window takes only %s; %s", w.Type, strings.Join(windowKeys[w.Type], ", "), fix)
		}
	}
	if !s.has("type") && len(s.node.Entries) == 0 {
		return w
	}
	switch w.Type {
	case Tumbling, Sliding, Cumulative:
		readGrid(s, &w)
	case Session:
		w.Gap = s.length("gap", "30m")
	case Calendar:
		s.require("unit", "day")
		w.Unit, w.TimeZone = choice(s, "unit", Day, Week, Month), cmp.Or(s.text("time_zone"), "UTC")
		if _, err := time.LoadLocation(w.TimeZone); err != nil || w.TimeZone == "Local" {
			s.fail("time_zone", "unknown zone %s; use an IANA name such as Europe/Berlin, America/New_York or UTC", quote(w.TimeZone))
		}
	}
	return w
}

func readGrid(s section, w *Window) {
	w.Size, w.Offset = s.length("size", "5m"), s.signedDuration("offset")
	if w.Type == Sliding {
		w.Slide = s.length("slide", "1m")
	}
	if w.Type == Cumulative {
		w.Step = s.length("step", "1m")
	}
	if w.Size == 0 {
		return
	}
	if w.Offset.Abs() >= w.Size {
		s.fail("offset", "must be shorter than size (%s); %s gives the same windows",
			humanize.Duration(w.Size), humanize.Duration(w.Offset%cmp.Or(w.Slide, w.Size)))
	}
	if w.Slide > w.Size {
		s.fail("slide", "is longer than size (%s), so events between windows would be lost; shorten it, or swap the two",
			humanize.Duration(w.Size))
	}
	if w.Step > 0 && w.Size%w.Step != 0 {
		s.fail("step", "must divide size (%s), so that the last window ends with it", humanize.Duration(w.Size))
	}
	least := (w.Size + limit.WindowsPerEvent - 1) / limit.WindowsPerEvent
	for key, spacing := range map[string]time.Duration{"slide": w.Slide, "step": w.Step} {
		if spacing > 0 && spacing < least {
			s.fail(key, "puts each event in more than %d windows, the limit; use at least %s, or a shorter size",
				limit.WindowsPerEvent, humanize.Duration(least))
		}
	}
}

func readEmit(s section) Emit {
	emit := Emit{Final: choice(s, "mode", "updates", "final") == "final", Early: s.timer("early", 0), Empty: s.timer("empty", 0)}
	if emit.Final && emit.Early > 0 {
		s.fail("early", `"mode: final" gives one result for each window, so none can be early; remove early, or set "mode: updates"`)
	}
	return emit
}

func readSink(s section) Sink {
	sink := Sink{
		Stream:      s.text("stream"),
		Subject:     s.text("subject"),
		Replicas:    s.integer("replicas", 1, mostReplicas),
		MinReplicas: s.integer("min_replicas", 1, mostReplicas),
		Guarantee:   choice(s, "guarantee", ExactlyOnce, AtLeastOnce, AtMostOnce),
		Bucket:      readBucket(s),
		Pack:        s.integer("pack", 1, limit.PackedResults),
	}
	if sink.Pack > 0 && strings.Contains(sink.Subject, "{key}") {
		s.fail("pack", "puts the results of several keys into one message, which has only one subject; remove pack, or {key} from subject")
	}
	if sink.Replicas > 0 && sink.MinReplicas > sink.Replicas {
		s.fail("min_replicas", "is more than replicas (%d), so nothing could ever be written; lower it", sink.Replicas)
	}
	return sink
}
