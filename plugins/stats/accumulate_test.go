package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

const everything = `{"time":"t","aggregates":{"n":"count","c":"count(v)","sum":"sum(v)","min":"min(v)","max":"max(v)",
	"avg":"avg(v)","sd":"stddev(v)","first":"first(v)","last":"last(v)","top":"top(2, t, v)"}}`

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

func TestEightDigits(t *testing.T) {
	for n := uint64(0); n < 1e8; n += 9999 - n%2 {
		for _, n := range []uint64{n, 1e8 - 1 - n, n / 1e4 * 1e4, n/1e4*1e4 + 9999} {
			if got := le.AppendUint64(nil, eightDigits(n)|0x3030303030303030); must(strconv.ParseUint(string(got), 10, 64)) != n {
				t.Fatalf("%d gives %s", n, got)
			}
		}
	}
}

type sample struct {
	time int
	text string
	size *big.Rat
}

// model computes everything for samples, in order of arrival, with exact fractions.
func model(all []sample) (exact map[string]string, near map[string]float64) {
	samples := slices.DeleteFunc(slices.Clone(all), func(s sample) bool { return s.size == nil })
	exact, near = map[string]string{"n": strconv.Itoa(len(all)), "c": strconv.Itoa(len(samples))}, map[string]float64{}
	if len(samples) == 0 {
		return exact, near
	}
	slices.SortStableFunc(samples, func(a, b sample) int { return a.time - b.time })
	exact["first"], exact["last"] = samples[0].text, samples[len(samples)-1].text
	slices.SortStableFunc(samples, func(a, b sample) int { return b.size.Cmp(a.size) })
	exact["max"], exact["min"] = samples[0].text, samples[len(samples)-1].text
	var top []string
	sum, squares, whole := new(big.Rat), new(big.Rat), true
	for _, s := range samples {
		top, whole = append(top, fmt.Sprintf(`{"t":%d,"v":%s}`, s.time, s.text)), whole && s.size.IsInt()
		sum.Add(sum, s.size)
		squares.Add(squares, new(big.Rat).Mul(s.size, s.size))
	}
	exact["top"] = "[" + strings.Join(top[:min(len(top), 2)], ",") + "]"
	mean := new(big.Rat).Quo(sum, big.NewRat(int64(len(samples)), 1))
	near["avg"], _ = mean.Float64()
	if near["sum"], _ = sum.Float64(); whole {
		exact["sum"] = sum.RatString()
	}
	if len(samples) > 1 {
		spread, _ := squares.Sub(squares, mean.Mul(mean, sum)).Float64()
		near["sd"] = math.Sqrt(spread / float64(len(samples)-1))
	}
	return exact, near
}

func TestAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pool := strings.Fields("null 0 1 -3 42 99999999 100000000 0.5 -2.25 1000.125 9223372036854775807 -9223372036854775808 12345678901234567890123")
	h := open(t, everything, untimed)
	for range 1000 {
		var samples []sample
		var payloads []string
		var panes [3][]byte
		choices := 1 + random.IntN(len(pool))
		for range 1 + random.IntN(12) {
			s := sample{time: random.IntN(6), text: pool[random.IntN(choices)]}
			s.size, _ = new(big.Rat).SetString(s.text)
			payload := fmt.Sprintf(`{"t":%d,"v":%s}`, s.time, s.text)
			samples, payloads = append(samples, s), append(payloads, payload)
			panes[s.time/2] = must(h.Add(panes[s.time/2], must(h.Extract(abi.Record{Payload: []byte(payload)}))...))
		}
		merged := must(h.Merge(panes[0], must(h.Merge(panes[1:]...))))
		exact, near := model(samples)
		for _, result := range []string{must(h.Results(payloads...))[""], must(h.Finish(abi.Window{Accumulator: merged}))} {
			var got map[string]json.RawMessage
			if err := json.Unmarshal([]byte(result), &got); err != nil || len(got) != 10 {
				t.Fatalf("%s: %v", result, err)
			}
			for name, value := range got {
				want, isExact := exact[name]
				approximate, isNear := near[name]
				f, _ := strconv.ParseFloat(string(value), 64)
				if isExact && string(value) != want || isNear && math.Abs(f-approximate) > 1e-12*math.Abs(approximate) || !isExact && !isNear && string(value) != "null" {
					t.Fatalf("%s of %s is %s, want %s %v", name, payloads, value, want, approximate)
				}
			}
		}
	}
}

func storedExample(t *testing.T) (*sdktest.Host, []abi.Output, []byte) {
	t.Helper()
	h := open(t, everything, untimed)
	var events []abi.Output
	for _, payload := range []string{`{"t":2,"v":1.5}`, `{"t":1,"v":18446744073709551616}`, `{"t":3,"v":-4}`} {
		events = append(events, must(h.Extract(abi.Record{Payload: []byte(payload)}))...)
	}
	return h, events, must(h.Add(nil, events...))
}

// Checkpoints hold these, so later releases must give the same.
func TestStoredFormat(t *testing.T) {
	const fingerprint = "stats1-7df5155ccedaba5c"
	const accumulator = "0300000000000000030000000000000001000000000000000004000000000000f83f000000000000000003fcffffffffffffff000000000000000000" +
		"0000000000000001fcffffffffffffff03000000000000000001000000000000000000000000000000030000000000000004000000000000f83f0000" +
		"00000000000003fcffffffffffffff000000000000000000000000000000000300000000000000565555555555d543555555555555e5470100000000" +
		"00000000ca9a3b0000000002000000000000000100000000000000001400000031383434363734343037333730393535313631360100000000000000" +
		"005ed0b2000000000300000000000000010000000000000000020000002d34020000000000000000ca9a3b0000000002000000000000000300000000" +
		"000000000100000000000000000000000000000001000000310094357700000000010000000000000002000000000000f83f0100000032"
	h, _, stored := storedExample(t)
	if h.Fingerprint != fingerprint || hex.EncodeToString(stored) != accumulator {
		t.Errorf("the stored format changed: %s %x", h.Fingerprint, stored)
	}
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
	_, events, _ := storedExample(t)
	call := plugin.Instance()
	call(abi.OpConfigure, 1, (&abi.Config{Settings: untimed, JSON: []byte(everything)}).Append(nil))
	small := must(open(t, everything, untimed).Add(nil, events[0], events[2]))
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
