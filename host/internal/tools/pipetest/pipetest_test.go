package pipetest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

var shared *sandbox.Runtime

func TestMain(m *testing.M) {
	var err error
	shared, err = sandbox.NewRuntime(sandbox.Options{CacheDir: wasmtest.CacheDir()})
	if err != nil {
		panic(err)
	}
	defer shared.Close()
	m.Run()
}

// runFile returns the failures of a test file's tests, each as "LINE: summary" and its details.
func runFile(t *testing.T, path string) (report string) {
	t.Helper()
	suite, err := load(t, path)
	if err != nil {
		t.Fatal(err)
	}
	runner, err := NewRunner(t.Context(), shared, suite, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	runner.Tables, _, err = replay.ReadTables(suite.Pipeline, nil, func(note string) { t.Log(note) })
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range suite.Tests {
		for _, f := range runner.Run(t.Context(), test) {
			report += fmt.Sprintf("%d: %s\n%s\n", f.Line, f.Summary, strings.Join(f.Details, "\n"))
		}
	}
	return report
}

// write makes a pipeline and a test of it whose steps start on line 4, and returns the test's path.
func write(t *testing.T, pipeline string, steps ...string) string {
	t.Helper()
	dir := t.TempDir()
	put(t, filepath.Join(dir, "p.yaml"), pipeline)
	return put(t, filepath.Join(dir, "p.test.yaml"), "tests:\n- name: x\n  steps:\n  - "+strings.Join(steps, "\n  - ")+"\n")
}

func put(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const counting = `name: p
window: {type: tumbling, size: 10s}
plugin: {ref: builtin:stats, config: {time: t, aggregates: {n: count, sum: sum(v)}}}
`

func TestEveryExampleHasTestsThatPass(t *testing.T) {
	const configs = "../../../../configs"
	files, err := Find(configs)
	if err != nil {
		t.Fatal(err)
	}
	var tested []string
	for _, path := range files {
		suite, err := load(t, path)
		if err != nil {
			t.Fatal(err)
		}
		tested = append(tested, suite.Pipeline.Name)
		if !strings.HasPrefix(suite.Pipeline.Plugin.Ref, "builtin:") {
			continue // its module is not in the tree, and is built and tested with its source
		}
		if report := runFile(t, path); report != "" {
			t.Errorf("%s:\n%s", path, report)
		}
	}
	pipelines, err := loader.Load(nil, filepath.Join(configs, "pipelines"))
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range pipelines {
		if !slices.Contains(tested, p.Name) {
			t.Errorf("%s has no test of %s", p.Path, p.Name)
		}
	}
}

func TestAnImpurePluginIsCaught(t *testing.T) {
	wasm := filepath.Join(t.TempDir(), "impure.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o", wasm, "./testdata/impure")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for sin, want := range map[string]string{"none": "", "peeks ahead": "one record at a time", "numbers records": "new instances"} {
		pipeline := fmt.Sprintf("name: p\nwindow: {type: tumbling, size: 10s}\nplugin: {ref: %q, config: {sin: %s}}", wasm, sin)
		report := runFile(t, write(t, pipeline, "send: [1, 2, 3, 11, 12]", "expect: {results: [{value: {n: 3}}]}"))
		impure := strings.HasPrefix(report, "5: the plugin is not pure")
		if impure != (want != "") || !strings.Contains(report, want) || want == "" && report != "" {
			t.Errorf("a plugin that %s gives:\n%s", sin, report)
		}
	}
}

func TestEachExpectationCanPassAndFail(t *testing.T) {
	const send = `send: [{t: 1, v: 0.1}, {t: 2, v: 0.2}, {t: 11, v: 9007199254740993}, {t: 21}, {t: 3, id: {a: 1, b: 2}}, not JSON]`
	const others = ", late: any, rejected: any}"
	for expect, want := range map[string]string{
		"{results: 2, late: 1, rejected: 1, watermark: 21}":                                       "",
		`{results: [{key: "", start: 0, end: 1970-01-01 01:00:10+01:00}, {final: true}]` + others: "",
		"{results: [{value: {sum: 0.3, n: 2.0}}, {value: {sum: 9007199254740993}}]" + others:      "",
		"{results: any, late: {position: 5, time: 3, payload: {id: {b: 2}}}, rejected: any}":      "",
		"{results: any, late: any, rejected: [{payload: not JSON, reason: JSON}]}":                "",

		"nothing":                                                    "expected no result, got 2",
		"{results: 2, rejected: 1}":                                  "expected no late record, got 1",
		"{results: 2, late: 1}":                                      "expected no rejection, got 1",
		"{results: 3" + others:                                       "expected 3 results, got 2",
		"{results: [{start: 10}]" + others:                           "expected 1 result, got 2",
		"{results: [{start: 10}, {start: 0}]" + others:               "results differ",
		"{results: [{value: {sum: 0.3000001}}, {}]" + others:         "value.sum: expected 0.3000001, got 0.3",
		"{results: [{}, {value: {sum: 9007199254740992}}]" + others:  "got 9007199254740993",
		`{results: [{value: {n: "2"}}, {}]` + others:                 `value.n: expected "2", got 2`,
		"{results: [{value: {smu: null}}, {}]" + others:              `value.smu: there is no such field; did you mean "sum"?`,
		"{results: [{value: [1]}, {}]" + others:                      "value: expected [1], got {",
		"{results: [{replaces: [{start: 0}]}, {}]" + others:          "replaces: expected [{",
		"{results: any, late: [{payload: {t: 4}}], rejected: any}":   "payload.t: expected 4, got 3",
		"{results: any, late: any, rejected: [{reason: too large}]}": `reason: expected "too large"`,
		"{watermark: none, results: any" + others:                    "watermark: expected none, got 1970-01-01T00:00:21Z",
	} {
		report := runFile(t, write(t, counting, send, "expect: "+expect))
		if !strings.Contains(report, want) || (report == "") != (want == "") {
			t.Errorf("expect: %s gives %q, want %q", expect, report, want)
		}
	}
}

func TestTextThatOnlyLooksTheSameIsSpeltOut(t *testing.T) {
	report := runFile(t, write(t, counting, "send: caf\u00e9", "expect: {rejected: [{payload: cafe\u0301}]}"))
	if want := `expected "cafe\u0301", got "caf\u00e9"`; !strings.Contains(report, want) {
		t.Errorf("no %s in %s", want, report)
	}
}

func TestStepsDriveTheClockAndTheSources(t *testing.T) {
	for name, c := range map[string][]string{
		"silence": {
			counting + "watermark: {advance_on_silence: 30s}\nemit: {early: 5s}",
			"{send: {t: 3}, arrival: 4}", "advance: 1s", "expect: {results: [{timing: early}]}",
			"advance: 28s", "expect: nothing", "advance: 34", "expect: {results: [{timing: on_time}], watermark: 33}",
		},
		"idleness by header": {
			counting + "watermark: {partition_by: header:Id, partitions: [a, b], idle_timeout: 20s}",
			"{send: {t: 1}, arrival: 1, headers: {Id: a}}", "{send: {t: 15}, arrival: +19s, headers: {Id: [a]}}",
			"expect: {watermark: none}",
			"advance: 1s", "expect: {results: 1}",
		},
		"processing time by subject": {
			strings.Replace(counting, "time: t", "time: $arrival, key: $subject", 1),
			"{send: {}, arrival: 9, subject: a.b}", "{send: {}, arrival: 1s, subject: c}", "expect: {results: [{key: a.b, end: 10}]}",
		},
		"two streams": {
			counting + "sources: [{stream: A}, {stream: B}]",
			"send: [{t: 1}, {t: 25}]", "{send: {t: 9}, source: B}", "expect: {watermark: 9}",
			"end: 2", "expect: {results: [{value: {n: 2}}], watermark: 25}", "end: A", "expect: {results: 1, watermark: end}",
		},
		"an upstream pipeline": {
			strings.Replace(counting, "time: t, ", "", 1) + "sources: [{pipeline: up}]",
			"send: [{end: 10, v: 1}, {end: 11, v: 2}]", "send_watermark: 9", "expect: nothing",
			"send_watermark: 10", "expect: {results: [{value: {sum: 1}}]}",
		},
	} {
		if report := runFile(t, write(t, c[0], c[1:]...)); report != "" {
			t.Errorf("%s:\n%s", name, report)
		}
	}
}

func TestABadStepGetsItsPlaceAndTheFix(t *testing.T) {
	const ok = "expect: nothing"
	for _, c := range [][]string{
		{`4:5: unknown key "sned"; did you mean "send"?`, "sned: {t: 1}", ok},
		{`4:14: unknown key "result"; did you mean "results"?`, "expect: {result: []}"},
		{`4:25: unknown key "vaule"; did you mean "value"?`, "expect: {results: [{vaule: 1}]}"},
		{`did you mean "on_time"?`, "expect: {results: [{timing: ontime}]}"},
		{`did you mean "nothing"?`, "expect: nothign"},
		{"give results, late", "expect:"},
		{"expected a list, a count", "expect: {late: -1}"},
		{"final: has no value", "expect: {results: [{final: }]}"},
		{"expected a time", "expect: {watermark: 01/02/2026}"},
		{"expects nothing at all", "send: {t: 1}"},
		{"expects nothing at all", "expect: {results: any, late: any, rejected: any}"},
		{"5:5: nothing checks this step", ok, "send: {t: 1}"},
		{"both send and expect", "{send: x, expect: nothing}"},
		{"a step needs one of", "subject: x", ok},
		{"subject does not go with advance", "{advance: 5, subject: x}", ok},
		{"expected a record", "send:", ok},
		{"the list is empty", "send: []", ok},
		{"which no step has set", "advance: 5s", ok},
		{"needs a unit, such as 5s", "advance: 100", "advance: 5", ok},
		{"write 5m", "advance: 100", "advance: 5min", ok},
		{"never goes back", "advance: 2026-01-02T00:00:00Z", "advance: 2026-01-01T00:00:00Z", ok},
		{"out of range", "advance: 2262-01-01T00:00:00Z", "advance: 200d", ok},
		{`did you mean "ORDERS"?`, "{send: x, source: orders}", ok},
		{"an earlier step ended", "end: all", "send: x", ok},
		{"only a source that is a pipeline", "send_watermark: 1", ok},
		{"one of its results", "{send: {t: 1}, source: up}", ok},
		{"expected names and values", "{send: x, headers: y}", ok},
		{"there is no file", "send_file: absent.csv", ok},
		{`did you mean "comma"?`, "{send_file: p.yaml, decimal: coma}", ok},
	} {
		_, err := load(t, write(t, counting+"sources: [{stream: ORDERS}, {pipeline: up}]", c[1:]...))
		if err == nil || !strings.Contains(err.Error(), c[0]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q gives %v, want one fault with %q", c[1:], err, c[0])
		}
	}
}

func TestTheRecordsOfATestHaveALimit(t *testing.T) {
	const each = 1 << 20
	path := write(t, counting, "send_file: big.ndjson", "expect: nothing")
	line := strings.Repeat("x", each-recordOverhead) + "\n"
	for _, more := range []string{"", "x"} {
		put(t, filepath.Join(filepath.Dir(path), "big.ndjson"), more+strings.Repeat(line, limit.TestBytes/each))
		if _, err := load(t, path); (err != nil) != (more != "") || err != nil && !strings.Contains(err.Error(), "64MiB, the limit") {
			t.Errorf("%d bytes over the limit give %v", len(more), err)
		}
	}
}

func TestTheOutputsOfATestHaveALimit(t *testing.T) {
	const sliding = "name: p\nwindow: {type: sliding, size: 5000s, slide: 1s}\n" +
		"plugin: {ref: builtin:stats, config: {time: t, key: k, aggregates: {n: count}}}"
	report := runFile(t, write(t, sliding, "send: {t: 1, k: "+strings.Repeat("k", 15_000)+"}", "end: all", "expect: {results: 5000}"))
	if !strings.HasPrefix(report, "5: ") || !strings.Contains(report, "64MiB, the limit") {
		t.Errorf("got %.300s", report)
	}
}

func load(t *testing.T, path string) (*Suite, error) {
	return Load(path, nil, ListedFields(t.Context(), shared, nil))
}
