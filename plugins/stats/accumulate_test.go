package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

const everything = `{"time":"t","aggregates":{"n":"count","c":"count(v)","sum":"sum(v)","min":"min(v)","max":"max(v)",
	"avg":"avg(v)","sd":"stddev(v)","first":"first(v)","last":"last(v)","top":"top(2, t, v)"}}`

const everySelect = `{"time":"t","select":{"n":"count(*)","c":"count(v)","sum":"sum(v)","min":"min(v)","max":"max(s)","avg":"avg(v)",
	"sd":"stddev(v)","first":"first(v)","last":"last(v)","top":"top(2, t, v)","thirds":"sum(t / 3)","least":"min_by(t, s)",
	"distinct":"count(distinct v)","about":"approx_count_distinct(v)","median":"percentile(v, 0.5)","p90":"approx_percentile(v, 0.9)",
	"some":"count(*) filter (where s like 'b%' or v > 1)"}}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestResults(t *testing.T) {
	for _, c := range []struct{ function, values, want string }{
		{"count", `1 null`, "2"},
		{"count(v)", `1 null "" "NA" "word" {}`, "3"},
		{"count(v)", `null`, "0"},
		{"sum(v)", `null "NA"`, "null"},
		{"sum(v)", `1 "2" 3.0 -1e1 "+04"`, "0"},
		{"sum(v)", `9223372036854775807 9223372036854775807 2`, "18446744073709551616"},
		{"sum(v)", `-99999999999999999999999999999999999999 "-99999999999999999999999999999999999999"`, "-199999999999999999999999999999999999998"},
		{"sum(v)", `100000000000000000000000000000000000001`, "1e+38"},
		{"sum(v)", `0.1 0.1 0.1 0.1 0.1 0.1 0.1 0.1 0.1 0.1 2`, "3"},
		{"sum(v)", `1e308 1e308`, "null"},
		{"avg(v)", `1 2 null`, "1.5"},
		{"stddev(v)", `5`, "null"},
		{"stddev(v)", `1000000001 1000000002 1000000003`, "1"},
		{"min(v)", `3 "-2.5" 7`, "-2.5"},
		{"max(v)", `9007199254740992 9007199254740993 0.5`, "9007199254740993"},
		{"max(v)", `-5 -7`, "-5"},
		{"first(v)", `null "a" "b"`, `"a"`},
		{"last(v)", "1 {\"a\":\"\xff\"} null", "{\"a\":\"\uFFFD\"}"},
		{"top(2, i, v)", `5 "9" null 5`, `[{"i":1,"v":9},{"i":0,"v":5}]`},
		{"top(2, v, v)", `5`, `[{"v":5}]`},
		{"top(2, i, v)", `null`, "null"},
	} {
		var payloads []string
		for i, v := range strings.Fields(c.values) {
			payloads = append(payloads, fmt.Sprintf(`{"t":1,"i":%d,"v":%s}`, i, v))
		}
		got, err := open(t, `{"time":"t","aggregates":{"z\"":"`+c.function+`"}}`, untimed).Results(payloads...)
		if want := `{"z\"":` + c.want + "}"; err != nil || got[""] != want {
			t.Errorf("%s of %s: got %s, %v, want %s", c.function, c.values, got[""], err, want)
		}
	}
}

func storedExample(t *testing.T) (*sdktest.Host, []abi.Output, []byte) {
	t.Helper()
	h := open(t, everySelect, untimed)
	var events []abi.Output
	for _, payload := range []string{`{"t":2,"v":1.5}`, `{"t":1,"v":18446744073709551616}`, `{"t":3,"v":-4,"s":"NA"}`, `{"t":4,"s":"b"}`} {
		events = append(events, must(h.Extract(abi.Record{Payload: []byte(payload)}))...)
	}
	return h, events, must(h.Add(nil, events...))
}

func TestDamagedBytesFailTheirItem(t *testing.T) {
	h, events, stored := storedExample(t)
	for size := 1; size < len(stored); size++ {
		_, addErr := h.Add(stored[:size])
		_, mergeErr := h.Merge(stored, stored[:size])
		_, finishErr := h.Finish(abi.Window{Accumulator: stored[:size]})
		if addErr == nil || mergeErr == nil || finishErr == nil {
			t.Fatalf("%d bytes of an accumulator: %v, %v, %v", size, addErr, mergeErr, finishErr)
		}
	}
	for size := range events[0].Value {
		if _, err := h.Add(stored, abi.Output{Value: events[0].Value[:size]}); err == nil {
			t.Fatalf("%d bytes of a value were taken", size)
		}
	}
	if again := must(h.Merge(stored)); !bytes.Equal(again, stored) {
		t.Errorf("the failures left something behind: %x", again)
	}
	if got := must(h.Finish(abi.Window{})); !strings.HasPrefix(got, `{"n":0,"c":0,"sum":null,`) {
		t.Errorf("the empty accumulator gives %s", got)
	}
}

func TestItemsDoNotAllocate(t *testing.T) {
	h := open(t, everything, untimed)
	events := append(must(h.Extract(abi.Record{Payload: []byte(`{"t":2,"v":1.5}`)})), must(h.Extract(abi.Record{Payload: []byte(`{"t":3,"v":-4}`)}))...)
	call := plugin.Instance()
	call(abi.OpConfigure, 1, (&abi.Config{Settings: untimed, JSON: []byte(everything)}).Append(nil))
	small := must(h.Add(nil, events...))
	for op, request := range map[abi.Op][]byte{
		abi.OpExtract: (&abi.Record{Payload: []byte(`{"t":"2026-03-01T10:00:00Z","v":1.5}`)}).Append(nil),
		abi.OpAdd:     (&abi.Group{Accumulator: small, Values: (&abi.Value{Bytes: events[0].Value}).Append(nil)}).Append(nil),
		abi.OpMerge:   (&abi.Merge{Accumulators: abi.AppendFrame(abi.AppendFrame(nil, small), small)}).Append(nil),
		abi.OpFinish:  (&abi.Window{Accumulator: small}).Append(nil),
	} {
		if n := testing.AllocsPerRun(20, func() { call(op, 1, request) }); n > 0 || call(op, 1, request)[4] != byte(abi.StatusOK) {
			t.Errorf("%s: %v allocations, reply %q", op, n, call(op, 1, request))
		}
	}
}

// A standard deviation at the end of the list sends each item the long way, and adds a cell after the others.
func TestShortPathsGiveTheSameBytes(t *testing.T) {
	const config = `{"time":"t","select":{"n":"count(*)","c":"count(v)","sum":"sum(v)","min":"min(v)","max":"max(v)"`
	random := rand.New(rand.NewPCG(5, 6))
	pool := strings.Fields("7 0 -3 99999999 null 0.5 -2.25 0.75 1e-18 1e-30 9223372036854775807 -9223372036854775808 1e22 1e99")
	for _, more := range []string{"", `,"avg":"avg(v)"`} {
		short, long := open(t, config+more+`}}`, untimed), open(t, config+more+`,"sd":"stddev(null)"}}`, untimed)
		for range 1000 {
			var stored [2][]byte
			choices := 1 + random.IntN(len(pool))
			for range 1 + random.IntN(6) {
				payload, merges := `{"t":1,"v":`+pool[random.IntN(choices)]+`}`, random.IntN(2) == 0
				for i, h := range []*sdktest.Host{short, long} {
					if merges {
						stored[i] = must(h.Merge(stored[i], addAll(h, nil, payload)))
					} else {
						stored[i] = addAll(h, stored[i], payload)
					}
				}
			}
			got, want := must(short.Finish(abi.Window{Accumulator: stored[0]})), must(long.Finish(abi.Window{Accumulator: stored[1]}))
			if !bytes.Equal(append(stored[0], 0), stored[1]) || got != strings.Replace(want, `,"sd":null`, "", 1) {
				t.Fatalf("the short paths give %x and %s, and the long ones %x and %s", stored[0], got, stored[1], want)
			}
		}
	}
}
