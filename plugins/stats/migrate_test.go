package main

import (
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

func addAll(h *sdktest.Host, accumulator []byte, payloads ...string) []byte {
	for _, payload := range payloads {
		accumulator = must(h.Add(accumulator, must(h.Extract(abi.Record{Payload: []byte(payload)}))...))
	}
	return accumulator
}

// storedSample reads a fingerprint, and an accumulator in hexadecimal. Checkpoints hold such bytes, so these files never change.
func storedSample(name string) (fingerprint string, accumulator []byte) {
	words := strings.Fields(string(must(os.ReadFile("testdata/" + name))))
	return words[0], must(hex.DecodeString(strings.Join(words[1:], "")))
}

func TestStoredFormat(t *testing.T) {
	fingerprint, accumulator := storedSample("stats2.txt")
	h, _, stored := storedExample(t)
	if h.Fingerprint != fingerprint || !slices.Equal(stored, accumulator) {
		t.Errorf("the stored format changed: %s %x", h.Fingerprint, stored)
	}
}

func TestReleasedAccumulatorsAreMigrated(t *testing.T) {
	// The first release wrote it under everything, from the values 1.5, 2^64 and -4 at the times 2, 1 and 3.
	fingerprint, accumulator := storedSample("stats1.txt")
	old := abi.Migration{Fingerprint: []byte(fingerprint), Config: []byte(everything), Accumulator: accumulator}
	for config, want := range map[string]string{
		everything: `{"n":4,"c":4,"sum":18446744073709551613.6,"min":-4,"max":18446744073709551616,"avg":4611686018427387903.4,` +
			`"sd":9223372036854776000,"first":18446744073709551616,"last":0.1,"top":[{"t":1,"v":18446744073709551616},{"t":2,"v":1.5}]}`,
		`{"time":"t","select":{"range":"max(v) - min(v)","new":"sum(t)","n":"count(*)"}}`: `{"range":18446744073709551620,"new":null,"n":4}`,
	} {
		h := open(t, config, untimed)
		if got := must(h.Finish(abi.Window{Accumulator: addAll(h, must(h.Migrate(old)), `{"t":4,"v":0.1}`)})); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		for size := 1; size < len(accumulator); size++ {
			if _, err := h.Migrate(abi.Migration{Fingerprint: old.Fingerprint, Config: old.Config, Accumulator: accumulator[:size]}); err == nil {
				t.Fatalf("%d bytes of an accumulator were migrated", size)
			}
		}
	}
}

func TestAReleasedSumOfFloatsLosesItsNoise(t *testing.T) {
	// This holds 19.99 + 0.01 + 4.10 as the first release added them, twice, and then an empty min.
	const sum = "04" + "9999999999193840" + "0000000000000000" + "010000000000000000"
	const config = `{"time":"t","aggregates":{"a":"sum(v)","b":"sum(v)","c":"min(w)"}}`
	h := open(t, config, untimed)
	old := abi.Migration{Fingerprint: []byte("stats1-0"), Config: []byte(config), Accumulator: must(hex.DecodeString(sum + sum + "00"))}
	if got := must(h.Finish(abi.Window{Accumulator: must(h.Migrate(old))})); got != `{"a":24.1,"b":24.1,"c":null}` {
		t.Errorf("got %s", got)
	}
}

func TestChangesOfConfig(t *testing.T) {
	const before = `{"time":"t","key":"k","let":{"twice":"v * 2"},"select":{"n":"count(*)","sum":"sum(twice)","p":"percentile(v, 0)"}}`
	h := open(t, before, untimed)
	old := abi.Migration{Fingerprint: []byte(h.Fingerprint), Config: []byte(before)}
	accumulator := addAll(h, nil, `{"t":1,"k":1,"v":1}`, `{"t":1,"k":1,"v":2}`)
	for _, c := range []struct{ config, want, says string }{
		{`"select":{"top":"percentile(v, 1)","mean":"SUM((v*2)) / count(*)"}`, `{"top":6,"mean":6}`, ""},
		{`"aggregates":{"n":"count","m":"max(v)"}`, `{"n":3,"m":null}`, `"m" will be null in the windows that are open now`},
		{`"select":{"a":"coalesce(sum(v), 0)","b":"count(v)"}`, `{"a":null,"b":null}`, `"a" and "b" will be null`},
		{`"let":{"twice":"v * 3"},"select":{"sum":"sum(twice)"}`, `{"sum":null}`, `"sum" will be null`},
		{`"select":{"n":"count(*)"},"having":"sum(v) > 0"`, "", "having reads an added aggregate"},
		{`"select":{"s":"sum(v)"},"having":"s is null or not (coalesce(max(v), 0) > 0)"`, "", "having reads an added aggregate"},
		{`"select":{"n":"count(*)"},"having":"sum(v) > 0 or n > 2"`, `{"n":3}`, "may give no result"},
	} {
		h := open(t, `{"time":"t","key":"k",`+c.config+`}`, untimed)
		says := strings.Join(must(h.Diff(old)), " ")
		migrated := must(h.Migrate(abi.Migration{Fingerprint: old.Fingerprint, Config: old.Config, Accumulator: accumulator}))
		later := addAll(h, nil, `{"t":2,"k":1,"v":6}`)
		for _, joined := range [][]byte{addAll(h, migrated, `{"t":2,"k":1,"v":6}`), must(h.Merge(migrated, later))} {
			if got := must(h.Finish(abi.Window{Accumulator: joined})); got != c.want {
				t.Errorf("%s: got %s, want %s", c.config, got, c.want)
			}
		}
		if !strings.Contains(says, c.says) || (says == "") != (c.says == "") {
			t.Errorf("%s: diff says %q, want %q", c.config, says, c.says)
		}
	}

	for _, key := range []string{`"key":"j"`, `"key":["k","j"]`, `"let":{"k":"lower(k)"},"key":"k"`, `"nulls":[]`} {
		h := open(t, `{"time":"t",`+key+`,`+counts+`}`, untimed)
		_, diffErr := h.Diff(old)
		_, migrateErr := h.Migrate(old)
		if diffErr == nil || migrateErr == nil || diffErr.Error() != "the key has changed" {
			t.Errorf("%s: %v, %v", key, diffErr, migrateErr)
		}
	}
	bySource := `{"time":"t","key":"$source",` + counts + `}`
	if _, err := open(t, bySource, untimed).Diff(abi.Migration{Fingerprint: []byte("stats1-0"), Config: []byte(bySource)}); err == nil {
		t.Error("the first release's key $source, a field of the payload, was taken for the source's name")
	}
	if _, err := h.Diff(abi.Migration{Fingerprint: []byte("other"), Config: []byte(before)}); err == nil {
		t.Error("the windows of another plugin were accepted")
	}
}
