package spec

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func roundTrip(t interface{ Fatalf(string, ...any) }, f *File) {
	again, err := Parse("stored", f.YAML())
	if err != nil {
		t.Fatalf("%v in\n%s", err, f.YAML())
	}
	if diff := cmp.Diff(f.Pipeline, again[0].Pipeline); diff != "" {
		t.Fatalf("%s in\n%s", diff, f.YAML())
	}
}

// Hosts have stored text like this, so every later version must read it the same.
func TestStoredText(t *testing.T) {
	stored, err := os.ReadFile("testdata/stored.yaml")
	if err != nil {
		t.Fatal(err)
	}
	f := parseOne(t, full(t))
	if diff := cmp.Diff(string(stored), string(f.YAML())); diff != "" {
		t.Error(diff)
	}
	roundTrip(t, f)
}

func TestAnyTextSurvivesStorage(t *testing.T) {
	base := parseOne(t, minimal+"watermark: {partition_by: plugin}")
	text := rapid.OneOf(
		rapid.StringN(0, 20, -1),
		rapid.StringOfN(rapid.RuneFrom([]rune("a1 :#-.'\"\\\n\t<~&*!|{}[],\u00a0“$_(0x")), 0, 6, -1),
		rapid.SampledFrom([]string{"null", "true", "1", "1e3", "<<", "---", "...", "0x1F", "1_000", ".inf", "off"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		f := *base
		f.Description, f.Labels, f.Watermark.Partitions = a, map[string]string{a: b}, []string{b}
		x, y := string((&yamlnode.Node{Kind: yamlnode.String, Text: a}).JSON()), jsonString(b)
		f.Plugin.Config = json.RawMessage(`{` + x + `:[[` + y + `,[]],{` + y + `:` + x + `},{},null,1.50]}`)
		roundTrip(t, &f)
	})
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour,
		"1.5d": 36 * time.Hour, "1h 5m": 65 * time.Minute, "-0.1s": -100 * time.Millisecond, "3µs": 3000,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-", "5", "s", "1,5s", "5M", "1w", "0.5ns", "106752d", "PT5M", "1h30"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
	for text, want := range map[string]int64{"64MiB": 64 << 20, "1.5 GB": 15e8, "512Mi": 512 << 20, "1kib": 1024, "0B": 0} {
		if got, err := ParseBytes(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "64", "64M", "-1B", "1MiB1B", "9999999TiB"} {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Min(0).Draw(t, "n")
		for _, d := range []time.Duration{time.Duration(n), -time.Duration(n)} {
			if got, err := ParseDuration(humanize.Duration(d)); got != d || err != nil {
				t.Fatalf("%s: got %d, %v", humanize.Duration(d), got, err)
			}
		}
		if got, err := ParseBytes(humanize.Bytes(n)); got != n || err != nil {
			t.Fatalf("%s: got %d, %v", humanize.Bytes(n), got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(full(f))
	f.Add(minimal + "---\n" + withConfig("a: &x {k: [1, 'b', \"c\\n\"]}\nb:\n  <<: *x\n? c\n: |\n  text\nd: !!str 5"))
	f.Add(withConfig("a: &x {k: [1, 'b', \"c\\u00e9\"]}\nb: *x\nc: >\n  text"))
	f.Add(head + "window: {type: calendar, unit: day, time_zone: Asia/Tokyo}\nemit: {mode: final}")
	f.Fuzz(func(t *testing.T, text string) {
		files, err := Parse("p.yaml", []byte(text))
		if _, placed := errors.AsType[*Error](err); err != nil && !placed {
			t.Fatalf("an error with no place: %v", err)
		}
		for _, file := range files {
			if !json.Valid(file.Plugin.Config) {
				t.Fatalf("the config is not JSON: %s", file.Plugin.Config)
			}
			_ = file.CheckServe() // must not panic
			roundTrip(t, file)
		}
	})
}

func jsonString(text string) string {
	return string((&yamlnode.Node{Kind: yamlnode.String, Text: text}).JSON())
}

func TestAConfigIsStoredAsItWasWritten(t *testing.T) {
	const text = `name: p
window: {type: tumbling, size: 1m}
plugin:
  ref: builtin:stats
  config:
    where: |
      größe >= 0.10
        and note like '%a: b #c\%' and "d" <> ''
    select: {z: "sum(a[0])", a: count(*), m: split_part(x, ',', 2), n: x is null}
    numbers: [0.10, 1e400, -0.0, 12345678901234567890123456789012345678, 0.12345678901234567890123456789012345678, 007, "1.50"]
`
	const want = `{"where":"größe >= 0.10\n  and note like '%a: b #c\\%' and \"d\" <> ''\n",` +
		`"select":{"z":"sum(a[0])","a":"count(*)","m":"split_part(x, ',', 2)","n":"x is null"},"numbers":[0.10,1e400,-0.0,` +
		`12345678901234567890123456789012345678,0.12345678901234567890123456789012345678,"007","1.50"]}`
	data := []byte(text)
	for _, form := range []string{"the file", "the stored text"} {
		files, err := Parse("p.yaml", data)
		if err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		if got := string(files[0].Plugin.Config); got != want {
			t.Errorf("%s gives\n%s, want\n%s", form, got, want)
		}
		data = files[0].YAML()
	}
}

// A host of the first release refuses a stored spec that has this key.
func TestStateMemoryIsStoredOnlyIfItIsNotTheDefault(t *testing.T) {
	for limits, want := range map[string]bool{"{}": false, "{state_memory: 512MiB}": false, "{state_memory: 1GiB}": true} {
		files, err := Parse("p.yaml", []byte(minimal+"limits: "+limits))
		if err != nil {
			t.Fatal(err)
		}
		if text := string(files[0].YAML()); strings.Contains(text, "state_memory") != want {
			t.Errorf("limits: %s is stored as\n%s", limits, text)
		}
	}
}
