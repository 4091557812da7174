package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

const (
	untimed = abi.SettingUntimed
	counts  = `"aggregates":{"n":"count"}`
)

func open(t testing.TB, config string, settings abi.Setting) *sdktest.Host {
	t.Helper()
	h, err := sdktest.Open(plugin.Instance(), config, settings)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func numbered(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func TestConfigErrors(t *testing.T) {
	with := func(members string) string { return `{"time":"t",` + counts + `,` + members + `}` }
	computing := func(members string) string { return `{"time":"t","aggregates":{` + members + `}}` }
	for _, c := range []struct {
		config        string
		settings      abi.Setting
		pointer, want string
	}{
		{`[]`, untimed, "", "the config is an array"},
		{``, untimed, "", "time is missing"},
		{`{"time":"t"}`, untimed, "", "select is missing"},
		{`{"tmie":"t"}`, untimed, "/tmie", `did you mean "time"?`},
		{with(`"group_by":"k"`), untimed, "/group_by", `did you mean "key"?`},
		{with(`"a/b~":1`), untimed, "/a~1b~0", "use each, nulls, let, time"},
		{with(`"time":"u"`), untimed, "/time", "given twice"},
		{with(`"key":"k"`), abi.SettingTimed, "/time", "remove it"},
		{`{"time":"$arrival"}`, untimed, "/time", "--arrival"},
		{`{"time":"$arrivel"}`, untimed, "/time", `did you mean "$arrival"?`},
		{with(`"key":"$headers.Id"`), untimed, "/key", `did you mean "$header.Id"?`},
		{with(`"key":"$.shop"`), untimed, "/key", `did you mean "shop"?`},
		{with(`"key":"$arrival"`), untimed, "/key", "--arrival"},
		{with(`"key":["a",{}]`), untimed, "/key/1", "key.1 is an object"},
		{with(`"key":"k"`), untimed | abi.SettingPartition, "", "partition is missing"},
		{with(`"partition":""`), untimed, "/partition", "is empty"},
		{with(`"key":"k"`), untimed | abi.SettingPunctuated, "", "watermark is missing"},
		{with(`"time_zone":"Local"`), untimed, "/time_zone", "IANA"},
		{with(`"time_zone":"Mars/Olympus"`), untimed, "/time_zone", "IANA"},
		{with(`"time_format":"unixms"`), untimed, "/time_format", `did you mean "unix_ms"?`},
		{with(`"time_format":"rfc3339"`), untimed, "/time_format", "leave the format out"},
		{with(`"time_format":"%b %e %H:%M"`), untimed, "/time_format", "no year"},
		{with(`"where":["a = 1"]`), untimed, "/where", "write an expression"},
		{with(`"where":{"a":[]}`), untimed, "/where/a", "empty list"},
		{with(`"where":{"a":{"b":1}}`), untimed, "/where/a", "dotted path"},
		{computing(``), untimed, "/aggregates", "is empty"},
		{computing(`"x":"summ(v)"`), untimed, "/aggregates/x", `did you mean "sum"?`},
		{computing(`"x":"mean(v)"`), untimed, "/aggregates/x", `did you mean "avg"?`},
		{computing(`"x":"count(DISTINCT a)"`), untimed, "/aggregates/x", `select: {x: "count(DISTINCT a)"}`},
		{computing(`"x":"sum"`), untimed, "/aggregates/x", "write sum(FIELD)"},
		{computing(`"x":"top(10"`), untimed, "/aggregates/x", "write top(10, FIELD, BY)"},
		{computing(`"x":"top(1001, a, b)"`), untimed, "/aggregates/x", "from 1 to 1000"},
		{computing(numbered(maxEntries+1, `"%d":"count"`)), untimed, "/aggregates", "more than 256"},
		{with(`"key":[` + numbered(maxFields+1, `"%d"`) + `]`), untimed, "/key", "more than 64"},
		{with(`"where":{` + numbered(maxFields+1, `"%d":1`) + `}`), untimed, "/where", "more than 64"},
	} {
		_, err := sdktest.Open(plugin.Instance(), c.config, c.settings)
		if bad, ok := errors.AsType[*raw.ConfigError](err); !ok || bad.Pointer != c.pointer || !strings.Contains(bad.Message, c.want) {
			t.Errorf("%.80s: got %#v, want %q at %q", c.config, err, c.want, c.pointer)
		}
	}
	open(t, computing(numbered(maxEntries, `"%d":"top(1000, a, b)"`)), untimed)
	open(t, with(`"key":[`+numbered(maxFields, `"%d"`)+`],"where":{`+numbered(maxFields, `"%d":1`)+`}`), untimed)
}

func TestFingerprint(t *testing.T) {
	const base = `{"time":"t","key":"k","aggregates":{"n":"count","x":"top(3, a, b)"}}`
	want := open(t, base, untimed).Fingerprint
	for _, c := range []struct {
		old, replacement string
		same             bool
	}{
		{`"t"`, `"u","time_format":"unix_s","partition":"p","watermark":"w","where":{"a":1}`, true},
		{`"k"`, `["k"]`, true},
		{`"n":"count"`, `"renamed":"COUNT(*)"`, true},
		{`"k"`, `"j"`, false},
		{`"k"`, `["k","j"]`, false},
		{`count`, `count(a)`, false},
		{`3`, `4`, false},
		{`a, b`, `b, a`, false},
	} {
		config := strings.Replace(base, c.old, c.replacement, 1)
		if same := open(t, config, untimed).Fingerprint == want; same != c.same {
			t.Errorf("%s: same fingerprint is %v", config, same)
		}
	}
}

func TestSummary(t *testing.T) {
	got := open(t, `{"key":["a","b"],"where":{"s":["ok",1]},"aggregates":{"n":"count","x":"sum(v)"}}`, abi.SettingTimed).Summary
	if want := `Computes count and sum(v) for each a and b where s is "ok" or 1.`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	got = open(t, `{"each":"items","key":"k","where":"v >\n 0","select":{"x":"sum(a*b)"},"having":"x > 5"}`, abi.SettingTimed).Summary
	if want := "Computes sum(a*b) as x over the elements of items for each k where v > 0, and gives a result only if x > 5."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
