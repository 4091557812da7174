package main

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

func TestDistinctError(t *testing.T) {
	const trials = 30
	for _, n := range []int{maxExactHashes, maxExactHashes + 1, 3000, 10_000, 50_000} {
		var squares float64
		for trial := range trials {
			var whole, few, rest distinct
			for i := range n {
				h := hash(fmt.Appendf(nil, "user-%d-%d", trial, i))
				whole.add(h)
				if i < 100 {
					few.add(h)
				}
				if i > 50 {
					rest.add(h)
				}
			}
			few.merge(rest)
			if !reflect.DeepEqual(few, whole) {
				t.Fatalf("%d values: merging two parts gives another sketch than adding all", n)
			}
			squares += math.Pow(whole.estimate()/float64(n)-1, 2)
		}
		rms := math.Sqrt(squares / trials)
		t.Logf("%d values: %.2f%%", n, 100*rms)
		if rms > 0.02 || n <= maxExactHashes && rms > 0 {
			t.Errorf("%d values: the standard error is too great", n)
		}
	}
}

func TestQuantileError(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		draw func() float64
		from float64
	}{
		"skewed":        {func() float64 { return math.Exp(2 * random.NormFloat64()) }, 0},
		"around zero":   {func() float64 { return math.Round(20 * random.NormFloat64()) }, 0},
		"past the bins": {func() float64 { return math.Pow(10, 20*random.Float64()) }, 60},
	} {
		var whole quantiles
		var parts [2]quantiles
		values := make([]float64, 20_000)
		for i := range values {
			values[i] = c.draw()
			whole.add(values[i])
			parts[i%2].add(values[i])
		}
		parts[0].merge(parts[1])
		if !reflect.DeepEqual(parts[0], whole) || len(whole.positive) > maxBins {
			t.Errorf("%s: merging gives another sketch, or %d bins are too many", name, len(whole.positive))
		}
		slices.Sort(values)
		for p := c.from; p <= 100; p += 0.5 {
			if got, want := *whole.percentile(p), values[max(int(p*200)-1, 0)]; math.Abs(got-want) > math.Abs(want)*(accuracy+1e-12) {
				t.Errorf("%s: p%v is %v, want %v", name, p, got, want)
			}
		}
	}
}

func TestTopError(t *testing.T) {
	const n = 100_000
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 1e6)
	truth, parts, merged := map[string]uint64{}, [4]top{}, top{}
	for i := range n {
		value := fmt.Sprint(zipf.Uint64())
		truth[value]++
		parts[i%4].add(value)
	}
	for _, part := range parts {
		merged.merge(part)
	}
	if r := merged.ranking(2); r.Error == 0 || r.Error > n/500 || len(merged.counts) > maxCounters || r.Values[0].Value != "0" || r.Values[1].Value != "1" {
		t.Errorf("got %+v from %d counters", r, len(merged.counts))
	}
	for value, want := range truth {
		if got := merged.counts[value]; got > want || got+merged.missed < want {
			t.Errorf("%s: got %d, want %d less at most %d", value, got, want, merged.missed)
		}
	}
}

const everything = `{"time":"t","distinct":["u"],"quantiles":["x"],"top":["u"]}`

func open(config string) (*sdktest.Host, error) {
	return sdktest.Open(plugin.Instance(), config, abi.SettingUntimed)
}

func TestSplittingOverCallsChangesNothing(t *testing.T) {
	host, err := open(everything)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	var events []abi.Output
	for range 5000 {
		outputs, err := host.Extract(abi.Record{Payload: fmt.Appendf(nil, `{"t":1,"u":%d,"x":%g}`, random.IntN(2000), math.Exp(15*random.NormFloat64()))})
		events = append(events, outputs...)
		if err != nil {
			t.Fatal(err)
		}
	}
	var first []byte
	for _, size := range []int{len(events), 401, 97} {
		var acc []byte
		for chunk := range slices.Chunk(events, size) {
			acc, err = host.Add(acc, chunk...)
			if err != nil {
				t.Fatal(err)
			}
		}
		if first == nil {
			first = acc
		} else if !bytes.Equal(acc, first) {
			t.Errorf("calls of %d values give another accumulator", size)
		}
	}
}

func TestRefusalsAndLimits(t *testing.T) {
	fields := func(n int) string { return `{"time":"t","top":["a"` + strings.Repeat(`,"a"`, n-1) + `]}` }
	long := func(n int) string { return `{"t":1,"u":"` + strings.Repeat("a", n) + `"}` }
	for _, c := range [][3]string{
		{everything, `{"t":1}`, `{"count":1,"distinct":{"u":0},"quantiles":{"x":{"p50":null,"p90":null,"p99":null}},"top":{"u":{"values":[],"error":0}}}`},
		{everything, `{"t":1,"x":"slow"}`, `"x"`},
		{everything, long(maxTextBytes), `"count":1`},
		{everything, long(maxTextBytes + 1), "at most 256"},
		{fields(maxFields), `{"t":1}`, `"count":1`},
		{fields(maxFields + 1), "", "1 to 16 fields"},
		{`{"top":["a"]}`, "", "set time"},
		{`{"time":"t","top":["a"],"k":500}`, "", "from 1 to 499"},
		{`{"time":"t","quantiles":["a"],"percentiles":[101]}`, "", "from 0 to 100"},
	} {
		var results map[string]string
		host, err := open(c[0])
		if err == nil {
			results, err = host.Results(c[1])
		}
		if got := fmt.Sprint(results, err); !strings.Contains(got, c[2]) {
			t.Errorf("%s with %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
