package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

// These tests check the error and the memory that docs/expressions.md states for the approximate aggregates.

// sketchOverhead is the memory that an accumulator may take besides that of its values.
const sketchOverhead = 64

// sketchOf aggregates values as the field v. It returns the result and the size of the accumulator, and checks that three
// panes give the same result as one.
func sketchOf(t *testing.T, selects string, values []string) (result map[string]float64, size int) {
	t.Helper()
	host, err := sdktest.Open(plugin.Instance(), `{"each": "v", "time": "ts", "select": {`+selects+`}}`, abi.SettingUntimed)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	var whole []byte
	var panes [][]byte
	for pane := range slices.Chunk(values, len(values)/3+1) {
		var events []abi.Output
		for some := range slices.Chunk(pane, 10_000) {
			payload := `{"ts":"2026-03-01T12:00:00Z","v":[` + strings.Join(some, ",") + `]}`
			more, err := extractEvents(host, abi.Record{Payload: []byte(payload)})
			check(err)
			events = append(events, more...)
		}
		whole, err = host.Add(whole, events...)
		check(err)
		accumulator, err := host.Add(nil, events...)
		check(err)
		panes = slices.Insert(panes, 0, accumulator)
	}
	merged, err := host.Merge(panes...)
	check(err)
	want, err := finishWindow(host, whole)
	check(err)
	got, err := finishWindow(host, merged)
	check(err)
	if got != want {
		t.Errorf("%d values give %s in three panes, and %s in one", len(values), got, want)
	}
	check(json.Unmarshal([]byte(want), &result))
	return result, max(len(whole), len(merged))
}

func TestApproximateCountKeepsItsBounds(t *testing.T) {
	const standardError = 0.008
	random := rand.New(rand.NewPCG(*modelSeed, 0))
	kinds := []func(i int) string{
		strconv.Itoa,
		func(i int) string { return fmt.Sprintf(`"user-%09d"`, i) },
		func(i int) string { return fmt.Sprintf(`"10.%d.%d.%d"`, i>>16, i>>8&255, i&255) },
		func(i int) string { return fmt.Sprintf("%d.%03d", i/1000, i%1000) },
	}
	// The sizes lie on both sides of the change from a list to a HyperLogLog, and where a plain HyperLogLog has a bias.
	sizes := []int{1, 100, 1800, 1801, 1900, 2500, 4000, 5000, 7000, 10_000, 16_000, 42_000, 200_000}
	if wantsFewRounds() {
		sizes = sizes[:10]
	}
	var squares, estimates float64
	for i, n := range sizes {
		first := random.IntN(1 << 23)
		var values []string
		for j := range n {
			values = append(values, kinds[i%len(kinds)](first+j))
		}
		values = append(values, values[:min(n, 3000)]...)
		result, size := sketchOf(t, `"n": "approx_count_distinct(v)"`, values)
		relative := result["n"]/float64(n) - 1
		if n <= 1800 && relative != 0 || math.Abs(relative) > 4*standardError {
			t.Errorf("%d values such as %s are counted as %v", n, values[0], result["n"])
		}
		if n <= 1800 && size > 9*n+sketchOverhead || size > 16<<10+sketchOverhead {
			t.Errorf("%d values take %d bytes", n, size)
		}
		if n > 1800 {
			squares += relative * relative
			estimates++
		}
	}
	if got := math.Sqrt(squares / estimates); got > 1.5*standardError {
		t.Errorf("the standard error of %v estimates is %.4f, want about %v", estimates, got, standardError)
	}
}

func TestApproximatePercentileKeepsItsBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(*modelSeed, 0))
	thousandths := []int{0, 1, 10, 250, 500, 900, 990, 999, 1000}
	var selects []string
	for _, q := range thousandths {
		selects = append(selects, fmt.Sprintf(`"q%d": "approx_percentile(v, %v)"`, q, float64(q)/1000))
	}
	for _, distribution := range []struct {
		name string
		most int
		draw func() float64
	}{
		{"latencies", 200_000, func() float64 { return math.Round(1000*math.Exp(3+random.NormFloat64())) / 1000 }},
		{"uniform", 5000, random.Float64},
		{"both signs", 5000, func() float64 { return 50 * random.NormFloat64() }},
		{"heavy tail", 5000, func() float64 { return math.Pow(1-random.Float64(), -2) }},
		{"small counts", 5000, func() float64 { return math.Floor(random.ExpFloat64()) }},
		{"narrow", 5000, func() float64 { return 1004.9 + random.Float64()/5 }},
		{"all magnitudes", 5000, func() float64 { return math.Pow(10, 600*random.Float64()-300) }},
	} {
		if wantsFewRounds() {
			distribution.most /= 20
		}
		for _, n := range []int{1, 10, 1000, distribution.most} {
			numbers, values, rounded := make([]float64, n), make([]string, n), map[string]bool{}
			for i := range n {
				numbers[i] = distribution.draw()
				values[i] = strconv.FormatFloat(numbers[i], 'g', -1, 64)
				rounded[strconv.FormatFloat(numbers[i], 'e', 2, 64)] = true
			}
			slices.Sort(numbers)
			result, size := sketchOf(t, strings.Join(selects, ", "), values)
			for _, q := range thousandths {
				got, want := result[fmt.Sprint("q", q)], numbers[max((q*n+999)/1000, 1)-1]
				if math.Abs(got-want) > 0.005*math.Abs(want) || got < numbers[0] || got > numbers[n-1] || q%1000 == 0 && got != want {
					t.Errorf("%s, %d values from %v to %v: the share %d/1000 is at %v, want %v",
						distribution.name, n, numbers[0], numbers[n-1], q, got, want)
				}
			}
			if float64(size) > 7.5*float64(len(rounded))+sketchOverhead {
				t.Errorf("%s: %d different rounded values take %d bytes", distribution.name, len(rounded), size)
			}
		}
	}
}
