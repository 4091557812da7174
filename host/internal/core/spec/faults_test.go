package spec

import (
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

func TestOneMistakeGivesOneMessage(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "1:1: there is no pipeline here"},
		{"just text", "1:1: expected a pipeline"},
		{"- name: p", "separate several pipelines with a line of ---"},
		{minimal + "---\n" + minimal, `5:7: the name "p" is already used at p.yaml:1`},

		{minimal + "owner: a\nowner: b", `5:1: duplicate key "owner", first given on line 4`},
		{minimal + "late:\n\tallowed: 1s", "5:1: this line is indented with a tab"},
		{minimal + "owner: “me”", "4:8: \"“me”\" starts with a typographic quote"},
		{minimal + "late:\n\u00a0\u00a0allowed: 1s", "non-breaking or invisible space (U+00A0)"},
		{minimal + "owner: a\tb", "holds a tab, which would be lost"},
		{minimal + "owner: caf\xe9", "4:11: this character is not UTF-8"},
		{"n\x00a\x00m\x00e\x00", "1:2: control character U+0000 is not allowed; save the file as UTF-8"},
		{"```yaml\n" + minimal + "```", "1:1: this line is a Markdown code fence"},
		{minimal + "owner: \"me", "4:8: not valid YAML"},
		{minimal + "sources:\n  - stream: S\n    subjects: [*.a]",
			`6:16: "*.a" refers to no anchor above it; put text that starts with * in quotes`},
		{minimal + "owner: !env USER", `4:8: the tag "!env" is not supported`},

		{minimal + "watermrak: {lag: 1s}", `4:1: unknown key "watermrak"; did you mean "watermark"?`},
		{head + "windows: {type: tumbling, size: 1s}", `3:1: unknown key "windows"; did you mean "window"?`},
		{head + "window: {type: tumbling, szie: 1s}", `3:26: unknown key "szie" in window; did you mean "size"?`},
		{head + "window: {type: tumbling}\nsize: 1s", `4:1: unknown key "size"; did you mean "size" under window?`},
		{head + "window:\n  type: tumbling\n  size: 1s\n  late: {allowed: 1s}",
			`6:3: unknown key "late" in window; did you mean "late" at the top level?`},
		{minimal + "watermark: {idleTimeout: 1s}", `did you mean "idle_timeout"?`},
		{minimal + "watermark: {allowed_lateness: 1s}", `did you mean "allowed" under late?`},
		{minimal + "watermark.lag: 1s", "write it as watermark: {lag: …}"},
		{minimal + "late: {colour: red}", "the keys here are allowed, coalesce, subject"},
		{minimal + "sources: [{stream: S, subject: a}]", `did you mean "subjects"?`},
		{minimal + "sources: [{steam: S}]", `did you mean "stream"?`},
		{"name: p\nwindow: {type: session, gap: 1s}\nplugin: {ref: x, time: t}", `did you mean "time" under plugin.config?`},

		{minimal + "watermark: {scope: key}", `watermark.max_wait: is needed with "scope: key"`},
		{minimal + "watermark: {scope: key, max_wait: 1h, idle_timeout: 1s}", "a silent key holds no other back"},
		{minimal + "watermark: {scope: key, max_wait: 1h}\nsources: [{pipeline: q}]", "one watermark for all keys"},
		{head + "window: {type: cumulative, size: 1h, step: 7m}", "window.step: must divide size (1h)"},
		{head + "window: {type: session, gap: 1s}\nemit: {empty: 1s}", "a session is made of its events"},
		{head + "window: {type: tumbling, size: 1s}\nemit: {empty: 1d}", "more than 10000 empty windows"},
		{minimal + "late: {coalesce: 1s}", "no corrections without late.allowed"},
		{minimal + "dedupe: {}", "dedupe.within"},
		{minimal + "sources: [{name: a, stream: S}, {name: a, stream: T}]", "a names two sources"},
		{minimal + "tables: [{name: t, bucket: B, file: f, key: k}]", "a bucket or a file, not both"},
		{minimal + "tables: [{name: t, bucket: a.b}]", "cannot name a bucket"},
		{minimal + "tables: [{name: t, bucket: A}, {name: t, bucket: B}]", "t names two tables"},

		{minimal + "placement: a", "4:12: placement: expected a map such as {zone: a}"},
		{minimal + "shards: 65", "4:9: shards: expected a whole number from 1 to 64"},
		{minimal + "shards: 0\nsources: [{stream: S, subjects: 'a.{shard}'}]", "4:9: shards: expected a whole number from 1 to 64"},
		{minimal + "key_groups: 1025", "4:13: key_groups: expected a whole number from 1 to 1024"},
		{minimal + "shards: 5\nkey_groups: 4", "4:9: shards: each shard needs a key group, and key_groups is 4"},
		{minimal + "shards: 64\nsources: [{stream: S}, {stream: T, subjects: 'a.{shard}'}]", "sources.subjects: missing, but another source has"},
		{minimal + "shards: 2\nsources: [{stream: S, subjects: ['a.{shard}', b.*]}]", `sources.subjects: "b.*" has no token {shard}`},
		{minimal + "shards: 2\nsources: [{stream: S, subjects: 'a.p{shard}'}]", "only once, as a whole token"},
		{minimal + "shards: 2\nsources: [{stream: S, subjects: 'a.{shard}.{shard}'}]", "only once, as a whole token"},
		{minimal + "shards: 2\nsources: [{pipeline: q}, {stream: T, subjects: 'a.{shard}'}]", "sources.pipeline: a pipeline's results have no"},
		{minimal + "sources: [{stream: S, subjects: 'a.{shard}'}]", `but the pipeline is not split; add "shards: N"`},
		{minimal + "limits: {cpu_weight: 0}", "limits.cpu_weight: expected a whole number from 1 to 10000"},
		{minimal + "limits: {cpu_weight: 10001}", `to 10000, not "10001"`},
		{minimal + "limits: {state_memory: 0B}", "limits.state_memory: "},
		{minimal + "limits: {cpu_max: 0.009}", "limits.cpu_max: expected a number of cores from 0.01 up"},
		{minimal + "limits: {cpu_max: 500m}", `such as 0.5, or 0 for no cap, not "500m"`},
		{minimal + "limits: {cpu_max: inf}", `not "inf"`},
		{minimal + "limits: {cpu_max: nan}", `not "nan"`},

		{strings.TrimPrefix(minimal, "name: p\n"), "1:1: name: missing"},
		{strings.Replace(minimal, "name: p", "name: a.b", 1), `1:7: name: "a.b" cannot name a pipeline`},
		{head, "1:1: window: missing"},
		{"name: p\nwindow: {type: session, gap: 1s}", "plugin: missing"},
		{"name: p\nwindow: {type: session, gap: 1s}\nplugin: builtin:stats", `3:9: plugin: expected keys such as "ref: …" beneath it`},
		{"name: p\nwindow: {type: session, gap: 1s}\nplugin: {ref: x, config: [a]}", "plugin.config: expected a map"},
		{minimal + "labels: [a]", "labels: expected a map"},
		{minimal + "labels: {a: [b]}", `labels: expected text for "a"`},

		{head + "window: {gap: 1s}", `window.type: missing; add it, as in "type: session"`},
		{head + "window: {type: tumbeling, size: 1s}", `3:16: window.type: unknown value "tumbeling"; did you mean "tumbling"?`},
		{head + "window: {type: hop, size: 2s, slide: 1s}", "use tumbling, sliding, cumulative, session or calendar"},
		{head + "window: {type: tumbling, size: 5}", `3:32: window.size: "5" needs a unit, such as 5s or 5ms`},
		{head + "window: {type: tumbling, size: 5 minutes}", "write 5m"},
		{head + "window: {type: tumbling, size: [5s]}", "expected a duration such as 30s, not a list"},
		{head + "window:\n  type: tumbling\n  size:\n", "5:3: window.size: expected a duration such as 30s, not nothing"},
		{head + "window: {type: tumbling, size: 0s}", "window.size: must be above zero"},
		{head + "window: {type: tumbling, size: 1s, slide: 1s}", `remove it, or set "type: sliding"`},
		{head + "window: {type: tumbling, size: 1h, offset: 90m}", "30m gives the same windows"},
		{head + "window: {type: sliding, size: 1s}", "window.slide: missing"},
		{head + "window: {type: sliding, size: 1s, slide: 2s}", "window.slide: is longer than size (1s)"},
		{head + "window: {type: calendar, unit: day, time_zone: Local}", `unknown zone "Local"`},
		{head + "window: {type: calendar, unit: day, time_zone: Mars/Olympus}", "use an IANA name"},

		{minimal + "watermark: {lag: -1s}", "watermark.lag: cannot be negative"},
		{minimal + "watermark: {max_future: 0s}", "to turn it off, write off"},
		{minimal + "watermark: {max_lag: 1s}", `set "strategy: adaptive"`},
		{minimal + "watermark: {strategy: adaptive, max_lag: 1s}", "watermark.completeness: missing"},
		{minimal + "watermark: {strategy: adaptive, max_lag: 1s, completeness: 99.5}", "such as 99.5%"},
		{minimal + "watermark: {strategy: adaptive, max_lag: 1s, completeness: 99%, lag: 2s}", "is less than lag (2s)"},
		{minimal + "watermark: {partitions: [a]}", "needs partition_by"},
		{minimal + "watermark: {partition_by: plugin, partitions: [a, a]}", `4:51: watermark.partitions: "a" is listed twice`},
		{minimal + "watermark:\n  partition_by: plugin\n  partitions: a, b", "write a list in brackets"},
		{minimal + "watermark: {partition_by: region, partitions: [a]}", "name the field in plugin.config"},
		{minimal + "watermark: {partition_by: token:0}", "counted from 1"},
		{minimal + "watermark: {partition_by: header}", "needs the name of a header"},

		{minimal + "emit: {mode: final, early: 1s}", "remove early"},
		{minimal + "sink: {replicas: 6}", "a whole number from 1 to 5"},
		{minimal + "sink: {replicas: 1, min_replicas: 2}", "is more than replicas (1)"},
		{minimal + "sink: {guarantee: exactly-once}", `did you mean "exactly_once"?`},
		{minimal + "limits: {memory: 64}", "as in 64MiB"},
		{minimal + "limits: {memory: 5GiB}", "use from 64KiB to 2GiB"},

		{minimal + "sources: {stream: S}", "start each source with a dash"},
		{minimal + "sources: [S]", `expected keys such as "stream: …"`},
		{minimal + "sources: [{start: latest}]", "sources.stream: missing"},
		{minimal + "sources: [{stream: S, pipeline: q}]", "not both"},
		{minimal + "sources: [{pipeline: q, subjects: [a]}]", "remove subjects"},
		{minimal + "sources: [{pipeline: p}]", "cannot read its own results"},
		{minimal + "sources: [{pipeline: q}, {pipeline: q}]", "q is listed twice"},
		{minimal + "sources: [{stream: S, start: 2026-01-01}]", "earliest, latest or a time with its zone"},
		{minimal + "sources: [{stream: S, until: 9999-01-01T00:00:00Z}]", "use a year from 1678 to 2261"},
		{minimal + "sources: [{stream: S, start: 2026-01-01T00:00:00Z, until: 2026-01-01T00:00:00Z}]", "must be after start"},
	} {
		t.Run(c.want, func(t *testing.T) { wantFaults(t, second(Parse("p.yaml", []byte(c.text))), c.want) })
	}
}

func TestFaultsComeTogetherInOrder(t *testing.T) {
	text := "window: {type: tumbling, size: 5}\nname: a b\nplugin: {ref: x}\n---\n[\n---\n" + minimal + "ownr: me"
	wantFaults(t, second(Parse("p.yaml", []byte(text))), "1:32: window.size", "2:7: name", "5:1: not valid YAML", "10:1: unknown key")
}

func TestCheckServe(t *testing.T) {
	wantFaults(t, parseOne(t, minimal).CheckServe(), "sources: missing", "sink: missing")
	wantFaults(t, parseOne(t, minimal).CheckSubjects())
	long := strings.Repeat("s", limit.PipelineSubjectBytes)
	for _, c := range []struct{ sources, sink, rest, want string }{
		{"{stream: IN}", "{stream: OUT, subject: " + long + "}", "", ""},
		{"{stream: IN}", "{stream: OUT, subject: s" + long + "}", "", "longer than 1024 bytes"},
		{"{stream: IN}", "{stream: OUT}", "", "5:1: sink.subject: missing"},
		{"{stream: IN}", "{subject: out}", "", "sink.stream: missing"},
		{"{stream: a.b}", "{stream: OUT, subject: out}", "", `4:20: sources.stream: "a.b" cannot name a stream`},
		{"{stream: IN}", "{stream: OUT, subject: a b}", "", "holds a space"},
		{"{stream: IN}", "{stream: OUT, subject: a..b}", "", "empty token"},
		{"{stream: IN}", "{stream: OUT, subject: 'a.*'}", "", "holds a wildcard"},
		{"{stream: IN}", "{stream: OUT, subject: 'a.k-{key}'}", "", "as a whole token"},
		{"{stream: IN}", "{stream: OUT, subject: 'a.{key}.{key}'}", "", "once"},
		{"{stream: IN}", "{stream: OUT, subject: '{key}.a'}", "", "starts with {key}"},
		{"{stream: IN}", "{stream: OUT, subject: _wasmark.a}", "", "reserved"},
		{"{stream: IN}", "{stream: OUT, subject: $JS.API.a}", "", "reserved"},
		{"{stream: IN}", "{stream: OUT, subject: out}", "late: {subject: $SYS.a}", "late.subject: \"$SYS.a\" lies under $SYS."},
		{"{stream: IN}", "{stream: OUT, subject: out}", "late: {subject: 'a.{key}'}", "only sink.subject may"},
		{"{stream: IN}", "{stream: OUT, subject: 'out.{key}'}", "late: {subject: out.late}", "collides with sink.subject"},
		{"{stream: IN}", "{stream: OUT, subject: 'out.{key}'}", "late: {subject: out.late.p}", ""},
		{"{stream: IN}", "{stream: OUT, subject: out}", "late: {subject: a}\nrejected: {subject: a}", "collides with late.subject"},
		{"{stream: S}", "{stream: S, subject: out}", "", "S is also the sink"},
		{"{stream: S, subjects: ['in.>']}", "{stream: S, subject: out}", "", ""},
		{"{stream: S, subjects: ['*.a']}", "{stream: S, subject: 'out.{key}'}", "", "would read its own output"},
		{"{stream: IN, subjects: ['in.>']}", "{stream: OUT, subject: out}", "rejected: {subject: in.bad}", "would read its own output"},
		{"{stream: IN, subjects: ['>']}", "{stream: OUT, subject: out}", "", ""},
		{"{stream: IN, subjects: ['a.>.b']}", "{stream: OUT, subject: out}", "", "has > before its end"},
		{"{stream: IN, subjects: ['a*']}", "{stream: OUT, subject: out}", "", "wildcard inside a token"},
		{"{stream: IN, subjects: ['_wasmark.>']}", "{stream: OUT, subject: out}", "", "reserved"},
		{"{stream: IN, subjects: ['a.*', a.b]}", "{stream: OUT, subject: out}", "", `"a.b" overlaps "a.*"`},
		{"{stream: IN, subjects: [a]}, {stream: IN}", "{stream: OUT, subject: out}", "", "would count twice"},
		{"{stream: IN, subjects: [a]}, {stream: IN, subjects: [b]}", "{stream: OUT, subject: out}", "", ""},
	} {
		t.Run(c.want, func(t *testing.T) {
			err := parseOne(t, minimal+"sources: ["+c.sources+"]\nsink: "+c.sink+"\n"+c.rest).CheckServe()
			wantFaults(t, err, strings.FieldsFunc(c.want, func(c rune) bool { return c == '\n' })...)
		})
	}
}

func TestSuggest(t *testing.T) {
	known := []string{"lag", "max_lag", "size", "idle_timeout"}
	for word, want := range map[string]string{
		"lga": "lag", "LAG": "lag", "maxlag": "max_lag", "sise": "size", "idle-timout": "idle_timeout",
		"": "", "x": "", "colour": "", strings.Repeat("lag", 1000): "",
	} {
		if got := Suggest(word, known); got != want {
			t.Errorf("%.20q: got %q, want %q", word, got, want)
		}
	}
}
