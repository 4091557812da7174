package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	head    = "name: p\nplugin: {ref: builtin:stats}\n"
	minimal = head + "window: {type: tumbling, size: 10s}\n"
)

func parseOne(t testing.TB, text string) *File {
	t.Helper()
	files, err := Parse("p.yaml", []byte(text))
	if err != nil || len(files) != 1 {
		t.Fatalf("got %d pipelines and error %v from\n%.2000s", len(files), err, text)
	}
	return files[0]
}

func full(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func withConfig(config string) string {
	return "name: p\nwindow: {type: tumbling, size: 10s}\nplugin:\n  ref: x.wasm\n  config:\n    " +
		strings.ReplaceAll(config, "\n", "\n    ") + "\n"
}

func TestEveryKey(t *testing.T) {
	want := Pipeline{
		Name: "orders-per-5m", Description: "Orders, and revenue: per shop", Owner: "payments",
		Labels: map[string]string{"tier": "gold", "rank": "1"}, Freshness: 2 * time.Minute,
		Sources: []Source{
			{Stream: "ORDERS", Subjects: []string{"orders.>", "returns.*"}, Start: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC),
				Until: time.Date(2026, 4, 1, 0, 0, 0, 0, time.UTC)},
			{Stream: "REFUNDS", Latest: true},
			{Pipeline: "another-one"},
		},
		Plugin: Plugin{Ref: "builtin:stats",
			Config: json.RawMessage(`{"time":"created_at","key":["shop","till"],"aggregates":{"total":"sum(amount)","a/b":"count"}}`)},
		Watermark: Watermark{
			Strategy: Adaptive, Lag: 5 * time.Second, Completeness: 0.999, MaxLag: time.Minute,
			PartitionBy: PartitionBy{Kind: ByHeader, Header: "Camera-Id"}, Partitions: []string{"east", "007"},
			IdleTimeout: time.Minute, AdvanceOnSilence: 30 * time.Second, MaxWait: 5 * time.Minute, Interval: 200 * time.Millisecond,
		},
		Window:   Window{Type: Sliding, Size: 90 * time.Minute, Slide: 5 * time.Minute, Offset: -time.Minute},
		Late:     Late{Allowed: 168 * time.Hour, Subject: "results.late.orders"},
		Rejected: Rejected{Subject: "results.rejected.orders"},
		Emit:     Emit{Early: 10 * time.Second},
		Sink:     Sink{Stream: "RESULTS", Subject: "results.orders.{key}", Replicas: 3, MinReplicas: 2, Guarantee: AtLeastOnce},
		Linger:   5 * time.Millisecond,
		Limits:   Limits{Memory: 32 << 20, State: 2e9, StateMemory: 512 << 20, CPUWeight: 100},
	}
	f := parseOne(t, full(t))
	if diff := cmp.Diff(want, f.Pipeline); diff != "" {
		t.Error(diff)
	}
	if err := f.CheckServe(); err != nil {
		t.Error(err)
	}
}

func TestDefaults(t *testing.T) {
	want := Pipeline{
		Name:      "p",
		Plugin:    Plugin{Ref: "builtin:stats", Config: json.RawMessage("{}")},
		Watermark: Watermark{Strategy: Bounded, PartitionBy: PartitionBy{Kind: ByNone}, MaxFuture: time.Hour},
		Window:    Window{Type: Calendar, Unit: Week, TimeZone: "UTC"},
		Sink:      Sink{Guarantee: ExactlyOnce},
		Limits:    Limits{Memory: 64 << 20, State: 1 << 30, StateMemory: 512 << 20, CPUWeight: 100},
	}
	if diff := cmp.Diff(want, parseOne(t, head+"window: {type: calendar, unit: week}\nlate:\n").Pipeline); diff != "" {
		t.Error(diff)
	}
}

func TestSettings(t *testing.T) {
	for text, want := range map[string]abi.Setting{
		"":                                       abi.SettingUntimed,
		"sources: [{pipeline: a}]":               abi.SettingTimed,
		"sources: [{pipeline: a}, {stream: S}]":  abi.SettingTimed | abi.SettingUntimed,
		"watermark: {partition_by: plugin}":      abi.SettingUntimed | abi.SettingPartition,
		"watermark: {strategy: punctuated}":      abi.SettingUntimed | abi.SettingPunctuated,
		"watermark: {partition_by: \"token:2\"}": abi.SettingUntimed,
	} {
		f := parseOne(t, minimal+text)
		if f.Settings(false) != want || f.Settings(true) != want|abi.SettingArrival {
			t.Errorf("%s: got %b and %b, want %b", text, f.Settings(false), f.Settings(true), want)
		}
	}
}

func TestConfigKeepsScalars(t *testing.T) {
	for config, want := range map[string]string{
		"z: 1\na: 2": `{"z":1,"a":2}`,
		"a: [007, 0x1F, 1_000, +1, .5, 1., .inf, no, on, 2026-01-01, 12:30]": `{"a":["007","0x1F","1_000","+1",".5","1.",` +
			`".inf","no","on","2026-01-01","12:30"]}`,
		"a: [123456789012345678901234567890, 1.10, -0, 1e3]":    `{"a":[123456789012345678901234567890,1.10,-0,1e3]}`,
		"a: [True, false, null, ~, '1', \"true\", !!str 5]\nb:": `{"a":[true,false,null,null,"1","true","5"],"b":null}`,
		"a: <b> & \"c\"\n1: x\nnull: y":                         `{"a":"<b> & \"c\"","1":"x","null":"y"}`,
		"a: |\n  one\n  two\nb: 'it''s'":                        `{"a":"one\ntwo\n","b":"it's"}`,
		"a: &x {k: 1, l: 2}\nb: *x\nc:\n  <<: *x\n  k: 3":       `{"a":{"k":1,"l":2},"b":{"k":1,"l":2},"c":{"k":3,"l":2}}`,
		"a: \"x\u00a0y\"\nb: {}\nc: []":                         "{\"a\":\"x\u00a0y\",\"b\":{},\"c\":[]}",
		"a: 'x\ty'\nb:\tz":                                      `{"a":"x\ty","b":"z"}`,
	} {
		if got := string(parseOne(t, withConfig(config)).Plugin.Config); got != want {
			t.Errorf("%s\n got %s\nwant %s", config, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := full(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := parseOne(t, clean).Pipeline
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":          utf16,
		"trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n\t\n"),
		"empty documents": "---\n# nothing\n---\n---\n" + clean + "...\n---\n",
		"directive":       "%YAML 1.2\n---\n" + clean,
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, parseOne(t, text).Pipeline); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestErrorfFindsThePlace(t *testing.T) {
	f := parseOne(t, full(t))
	cause := errors.New("cause")
	for pointer, want := range map[string]string{
		"":                                "1:1",
		"/plugin/config/aggregates/total": "20:14",
		"/plugin/config/aggregates/a~1b":  "21:12",
		"/plugin/config/aggregates/none":  "19:5",
		"/plugin/config/key/1":            "18:17",
		"/plugin/config/key/2":            "18:5",
		"/sources/1/stream":               "11:13",
	} {
		err := f.Errorf(pointer, "because: %w", cause)
		if err.Error() != "p.yaml:"+want+": because: cause" || !errors.Is(err, cause) {
			t.Errorf("%q: got %v, want %s", pointer, err, want)
		}
	}
}

func second(_ []*File, err error) error { return err }

// wantFaults checks that err has just these lines, each holding its text.
func wantFaults(t *testing.T, err error, want ...string) {
	t.Helper()
	var got []string
	if err != nil {
		got = strings.Split(err.Error(), "\n")
	}
	ok := len(got) == len(want)
	for i := 0; ok && i < len(got); i++ {
		ok = strings.Contains(got[i], want[i])
	}
	if !ok {
		t.Errorf("\n got %.500q\nwant %q", got, want)
	}
}

func TestLimitsAtTheirBoundaries(t *testing.T) {
	// withConfig nests three maps.
	nested := func(n int) string { return withConfig("a: " + strings.Repeat("[", n-3) + strings.Repeat("]", n-3)) }
	for name, c := range map[string]struct {
		most  int
		text  func(n int) string
		fault string
	}{
		"bytes": {limit.PipelineBytes, func(n int) string { return minimal + "#" + strings.Repeat("x", n-len(minimal)-1) },
			"larger than 256KiB"},
		"depth": {limit.PipelineDepth, nested, "nested more than 20 deep"},
		"depth by alias": {limit.PipelineDepth, func(n int) string {
			return strings.Replace(nested(n-1), "a: ", "a: &a ", 1) + "    b: [*a]\n"
		}, "nested more than 20 deep"},
		"key": {limit.PipelineKeyBytes, func(n int) string { return withConfig(strings.Repeat("k", n) + ": 1") }, "longer than 256 bytes"},
		"name": {limit.NameBytes, func(n int) string { return strings.Replace(minimal, "p", strings.Repeat("p", n), 1) },
			"cannot name a pipeline"},
		"partition": {limit.PartitionBytes, func(n int) string {
			return minimal + "watermark: {partition_by: plugin, partitions: [" + strings.Repeat("p", n) + "]}"
		}, "longer than 1024 bytes"},
		"duration": {int(limit.Duration / day), func(n int) string { return fmt.Sprintf("%slate: {allowed: %dd}", minimal, n) },
			"longer than 36500d"},
		"windows": {limit.WindowsPerEvent, func(n int) string {
			return fmt.Sprintf("%swindow: {type: sliding, size: %ds, slide: 1s}", head, n)
		}, "more than 10000 windows"},
	} {
		t.Run(name, func(t *testing.T) {
			roundTrip(t, parseOne(t, c.text(c.most)))
			wantFaults(t, second(Parse("p.yaml", []byte(c.text(c.most+1)))), c.fault)
		})
	}
}

func TestValueLimit(t *testing.T) {
	list := func(n int) []byte { return []byte("[" + strings.Repeat("1,", n-2) + "1]") }
	wantFaults(t, second(Parse("p.yaml", list(limit.PipelineValues))), "expected a pipeline")
	wantFaults(t, second(Parse("p.yaml", list(limit.PipelineValues+1))), "more than 50000 keys and values")
}

func TestAliasesCannotExplode(t *testing.T) {
	values := "a0: &a0 [1, 1]"
	for i := 1; i < 40; i++ {
		values += fmt.Sprintf("\na%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]", i, i-1)
	}
	wantFaults(t, second(Parse("p.yaml", []byte(withConfig(values)))), "more than 50000 keys and values")
	text := "a: &a " + strings.Repeat("x", 100<<10) + "\nb: [*a, *a]"
	wantFaults(t, second(Parse("p.yaml", []byte(withConfig(text)))), "with its aliases written out")
}

func TestWhatParsesCanBeStored(t *testing.T) {
	text := withConfig("a: [" + strings.Repeat("1,", 40_000) + "1]")
	wantFaults(t, second(Parse("p.yaml", []byte(text))), "written out in full")
}
