package sdk_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/raw"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

type config struct {
	Prefix string
	Rules  []struct {
		Most int `json:"at_most"`
	}
}

type words struct{ list []string }

var joiner = sdk.Plugin[config, string, words]{
	Name: "joiner",
	Extract: func(c *config, r *sdk.Record, out *sdk.Emitter[string]) error {
		if region, ok := r.Header("Region"); ok {
			out.Partition = string(region)
			out.Time(1)
			out.Watermark(2)
			out.Warn("name", "message")
		}
		for word := range strings.FieldsSeq(string(r.Payload)) {
			if word == "bad" {
				return errors.New("a bad word")
			}
			out.Event(3, "k", c.Prefix+word)
		}
		return nil
	},
	Add:   func(_ *config, w *words, e sdk.Event[string]) { w.list = append(w.list, e.Value) },
	Merge: func(_ *config, w, later *words) { w.list = append(w.list, later.list...) },
	Finish: func(_ *config, w *words, window sdk.Window) any {
		if len(w.list) == 0 {
			return nil
		}
		return window.Key + ":" + strings.Join(w.list, "+")
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPlugin(t *testing.T) {
	h := must(sdktest.Open(joiner.Instance(), `{"prefix":"_"}`, abi.SettingUntimed))
	var got []string
	for _, r := range []abi.Record{
		{Headers: (&abi.Header{Name: []byte("Region"), Value: []byte("eu")}).Append(nil), Payload: []byte("a")},
		{Payload: []byte("b")},
	} {
		for _, o := range must(h.Extract(r)) {
			got = append(got, fmt.Sprintf("%d %d %s %s %q", o.Kind, o.Time, o.Key, o.Partition, o.Value))
		}
	}
	if want := `1 1  eu "";2 2  eu "";3 0 name eu "message";0 3 k eu "\x02_a";0 3 k  "\x02_b"`; strings.Join(got, ";") != want {
		t.Errorf("got %s, want %s", strings.Join(got, ";"), want)
	}
	if outputs, err := h.Extract(abi.Record{Payload: []byte("a bad")}); err == nil || outputs != nil {
		t.Errorf("a rejected record gives %v, %v", outputs, err)
	}
	add := func(text string) []byte {
		return must(h.Add(nil, must(h.Extract(abi.Record{Payload: []byte(text)}))...))
	}
	merged := must(h.Merge(nil, add("a b"), add("c"), add("d")))
	if got := must(h.Finish(abi.Window{Key: []byte("k"), Accumulator: merged})); got != `"k:_a+_b+_c+_d"` {
		t.Errorf("got %s", got)
	}
	if got := must(h.Finish(abi.Window{Accumulator: must(h.Merge(nil, nil))})); got != "" {
		t.Errorf("an empty window gives %s", got)
	}
}

func TestConfigErrors(t *testing.T) {
	for text, want := range map[string]sdk.ConfigError{
		`{"prefx":1}`:            {Pointer: "/prefx", Message: `unknown key "prefx": use prefix, rules`},
		`{"rules":[{"most":1}]}`: {Pointer: "/rules/0/most", Message: `unknown key "most": use at_most`},
		`{"prefix":1}`:           {Pointer: "/prefix", Message: "prefix cannot take this number: write a value of type string"},
	} {
		_, err := sdktest.Open(joiner.Instance(), text, 0)
		if got, ok := errors.AsType[*sdk.ConfigError](err); !ok || *got != want {
			t.Errorf("%s: got %#v, want %v", text, err, want)
		}
	}
}

func TestFingerprintAndMigrate(t *testing.T) {
	old := must(sdktest.Open(joiner.Instance(), `{"prefix":"_","rules":[]}`, 0))
	if must(sdktest.Open(joiner.Instance(), `{"rules": [], "prefix": "_"}`, 0)).Fingerprint != old.Fingerprint {
		t.Error("the order of keys changes the fingerprint")
	}
	if must(sdktest.Open(joiner.Instance(), `{}`, 0)).Fingerprint == old.Fingerprint {
		t.Error("another config has the same fingerprint")
	}
	counter := sdk.Plugin[config, string, int]{
		Extract: joiner.Extract,
		Add:     func(_ *config, n *int, _ sdk.Event[string]) { *n++ },
		Finish:  func(_ *config, n *int, _ sdk.Window) any { return n },
		Migrate: func(_ *config, n *int, old *sdk.Old) error {
			if old.Decode(n) == nil {
				return errors.New("another shape was decoded")
			}
			var w words
			err := old.Decode(&w)
			*n = len(w.list)
			return err
		},
	}
	h := must(sdktest.Open(counter.Instance(), `{"prefix":"_","rules":[]}`, 0))
	stored := must(old.Add(nil, must(old.Extract(abi.Record{Payload: []byte("a b")}))...))
	migrated := must(h.Migrate(abi.Migration{Fingerprint: []byte(old.Fingerprint), Accumulator: stored}))
	if got := must(h.Finish(abi.Window{Accumulator: migrated})); got != "2" || h.Fingerprint == old.Fingerprint {
		t.Errorf("got %s under %s, after %s", got, h.Fingerprint, old.Fingerprint)
	}
}

func TestResultsCatchesHiddenState(t *testing.T) {
	impure, calls := joiner, 0
	impure.Add = func(_ *config, w *words, _ sdk.Event[string]) {
		calls++
		w.list = append(w.list, fmt.Sprint(calls))
	}
	if _, err := must(sdktest.Open(impure.Instance(), "", 0)).Results("a b"); err == nil || !strings.Contains(err.Error(), "one by one") {
		t.Errorf("got %v", err)
	}
}

func fingerprintOf[V, A any]() string {
	p := sdk.Plugin[struct{}, V, A]{
		Extract: func(*struct{}, *sdk.Record, *sdk.Emitter[V]) error { return nil },
		Add:     func(*struct{}, *A, sdk.Event[V]) {},
		Finish:  func(*struct{}, *A, sdk.Window) any { return nil },
	}
	return must(sdktest.Open(p.Instance(), `{}`, 0)).Fingerprint
}

func TestTypesThatStoreThemselvesCountByName(t *testing.T) {
	if abi.Compatible(fingerprintOf[int, []time.Time](), fingerprintOf[int, []netip.Addr]()) {
		t.Error("an accumulator of times passes for one of addresses")
	}
	if abi.Compatible(fingerprintOf[time.Time, int](), fingerprintOf[netip.Addr, int]()) {
		t.Error("a time passes for an address as a value")
	}
}

// Definitions and checkpoints hold these fingerprints, which the first SDK gave.
func TestARebuildKeepsItsWindows(t *testing.T) {
	if got := fingerprintOf[string, map[string]bool](); got != "1a1e276a2be7039b/96d1ba09b9c82e09/8f44b07b5901a25" {
		t.Errorf("with plain types: %s", got)
	}
	if got := fingerprintOf[int, []time.Time](); !abi.Compatible(got, "fa00318f42ab6671/b1a3a5becc7a887b/8f44b07b5901a25") {
		t.Errorf("with a type that stores itself: %s", got)
	}
}

func TestMergeMayKeepPointersIntoTheLaterAccumulator(t *testing.T) {
	type chain struct {
		Word string
		Next *chain
	}
	p := sdk.Plugin[config, string, chain]{
		Extract: joiner.Extract,
		Add:     func(_ *config, c *chain, e sdk.Event[string]) { c.Word = e.Value },
		Merge:   func(_ *config, c, later *chain) { later.Next, c.Next = c.Next, later },
		Finish:  func(_ *config, c *chain, _ sdk.Window) any { return c.Word + c.Next.Word + c.Next.Next.Word },
	}
	h := must(sdktest.Open(p.Instance(), `{}`, 0))
	var parts [][]byte
	for _, word := range []string{"a", "b", "c"} {
		parts = append(parts, must(h.Add(nil, must(h.Extract(abi.Record{Payload: []byte(word)}))...)))
	}
	if got := must(h.Finish(abi.Window{Accumulator: must(h.Merge(parts...))})); got != `"acb"` {
		t.Errorf("got %s", got)
	}
}

func TestFieldsWarningsAndPositions(t *testing.T) {
	if h := must(sdktest.Open(joiner.Instance(), `{}`, 0)); h.Fields != nil || h.Warnings != nil {
		t.Errorf("a plugin that sets neither has fields %v and warnings %v", h.Fields, h.Warnings)
	}
	fields := map[string]abi.Use{"at": abi.UseNumber, "Shop ID": abi.UseText | abi.UseKey}
	p := joiner
	p.Configure = func(c *config, setup *sdk.Setup) error {
		if at := strings.IndexByte(c.Prefix, '?'); at >= 0 {
			return (&sdk.ConfigError{Pointer: "/prefix", Message: "remove the question mark"}).At(at + 1)
		}
		setup.Fields = fields
		setup.Warn("/prefix", "the prefix is empty")
		return nil
	}
	h := must(sdktest.Open(p.Instance(), `{}`, 0))
	if !maps.Equal(h.Fields, fields) || !slices.Equal(h.Warnings, []string{"the prefix is empty"}) {
		t.Errorf("got fields %v and warnings %q", h.Fields, h.Warnings)
	}
	_, err := sdktest.Open(p.Instance(), `{"prefix":"ab?"}`, 0)
	if bad, ok := errors.AsType[*raw.PositionError](err); !ok || bad.Position != 3 {
		t.Errorf("got %#v, want a fault at byte 3", err)
	}
}

func TestDiff(t *testing.T) {
	p := joiner
	p.Diff = func(_ *config, old *sdk.Old) ([]string, error) {
		return []string{"It was " + string(old.Config) + ".", "Words stay."}, old.Decode(new(words))
	}
	before, after := must(sdktest.Open(joiner.Instance(), `{}`, 0)), must(sdktest.Open(p.Instance(), `{"prefix":"_"}`, 0))
	got := must(after.Diff(abi.Migration{Fingerprint: []byte(before.Fingerprint), Config: []byte("{}")}))
	if !slices.Equal(got, []string{"It was {}.", "Words stay."}) {
		t.Errorf("got %q", got)
	}
	if got, err := after.Diff(abi.Migration{Fingerprint: []byte("other/shape/1")}); err == nil || got != nil {
		t.Errorf("for accumulators of another shape: got %q and %v", got, err)
	}
}
