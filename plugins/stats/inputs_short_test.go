package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
)

// A list of nulls sends each field through its evaluator.
func TestShortInputsGiveTheSameBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	values := []string{"0", "-0", "5", "6", "7", "-3", "1234", "123456789012", "6.0", "6.5", "1e1", "9223372036854775807", "null", "true",
		`""`, `"6"`, `"NA"`, `"ab"`, `"abcdefghi"`, `"aé"`, `"a\"b"`, "\"abcd\xff\"", "[1]"}
	filters := []string{"", "f < 6", "f <= 6", "f = 6", "f >= 6 and f < 1234", "f > 6", "f between 5 and 6", "f <> 6", "f > 5.5", "f > 5 and x < 7"}
	for _, aggregate := range []string{"count(*)", "sum(x)", "min(x)", "count(distinct x)", "first(x)", "last(x)%s + 1", "top(2, x, y)", "min_by(x, y)"} {
		for _, filter := range filters {
			if filter != "" {
				filter = " filter (where " + filter + ")"
			}
			call, more, _ := strings.Cut(aggregate, "%s")
			config := `{"time":"t","select":{"a":"` + call + filter + more + `","b":"sum(t)"}`
			short, long := open(t, config+`}`, untimed), open(t, config+`,"nulls":[""]}`, untimed)
			for range 200 {
				pick := func() string { return values[random.IntN(1+random.IntN(len(values)))] }
				r := abi.Record{Payload: fmt.Appendf(nil, `{"t":1772359200,"f":%s,"y":%s,"x":%s}`, pick(), pick(), pick())}
				if got, want := fmt.Sprint(short.Extract(r)), fmt.Sprint(long.Extract(r)); got != want {
					t.Fatalf("%s on %s: got %s, want %s", config, r.Payload, got, want)
				}
			}
		}
	}
}

// Adding many events at once takes the loops without calls, and merging single events takes none of them.
func TestAddingGivesTheBytesOfMerging(t *testing.T) {
	const config = `{"time":"t","select":{"n":"count(*)","d":"count(distinct s)","p":"percentile(v, 0.5)","sum":"sum(v)","avg":"avg(v)",` +
		`"min":"min(v)","max":"max(v)","top":"top(3, s, v)","low":"min_by(s, v)"}}`
	h, other := open(t, config, untimed), open(t, config, untimed) // each counts ordinals
	random := rand.New(rand.NewPCG(9, 10))
	starts := []string{"", "a", `a\u0000`, "1234567", "12345678", "customer-00", strings.Repeat("x", 130)}
	numbers := strings.Fields("1 2 3 -4 500 null 2.5 9223372036854775807 -9223372036854775808")
	for range 200 {
		var added, merged []byte
		distinct := map[string]bool{}
		for range 1 + random.IntN(4) {
			var payloads []string
			for range random.IntN(40) {
				text := fmt.Sprint(starts[random.IntN(len(starts))], []string{"", "0", "1", "10", "z"}[random.IntN(5)])
				distinct[text] = true
				payloads = append(payloads, fmt.Sprintf(`{"t":%d,"v":%s,"s":"%s"}`, 1772359200+len(distinct)*100+len(payloads),
					numbers[random.IntN(1+random.IntN(len(numbers)))], text))
			}
			var events []abi.Output
			for _, payload := range payloads {
				events = append(events, must(h.Extract(abi.Record{Payload: []byte(payload)}))...)
			}
			added = must(h.Add(added, events...))
			for _, e := range events {
				merged = must(other.Merge(merged, must(other.Add(nil, e))))
			}
		}
		delete(distinct, "")
		result := must(h.Finish(abi.Window{Accumulator: added}))
		if len(merged) > 0 && !bytes.Equal(added, merged) || !strings.Contains(result, fmt.Sprintf(`"d":%d,`, len(distinct))) {
			t.Fatalf("%d values give %s:\n%x when added\n%x when merged", len(distinct), result, added, merged)
		}
	}
}
