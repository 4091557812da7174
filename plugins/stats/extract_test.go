package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

// describe spells out what a record turns into, with times in seconds.
func describe(h *sdktest.Host, r abi.Record) string {
	outputs, err := h.Extract(r)
	if err != nil {
		return "rejected: " + err.Error()
	}
	var parts []string
	for _, o := range outputs {
		if o.Kind == abi.KindWarning {
			parts = append(parts, "warning: "+string(o.Value))
			continue
		}
		kind := []string{"event", "time", "watermark"}[o.Kind]
		parts = append(parts, fmt.Sprintf("%s %v <%s> @%s", kind, float64(o.Time)/1e9, o.Key, o.Partition))
	}
	return strings.Join(parts, "; ")
}

func TestExtract(t *testing.T) {
	const partitioned = untimed | abi.SettingPartition
	dayAndMonth := func(value string) string {
		return `rejected: field "t" is ` + value + `: day and month are never guessed: set a time format such as "%d/%m/%Y %H:%M:%S" or ` +
			`"%m/%d/%Y %H:%M:%S"; this one fits time_format: `
	}
	for name, c := range map[string]struct {
		config   string
		settings abi.Setting
		script   []string // a payload, then what it gives; a final … stands for the rest
	}{
		"filtered traffic still moves time": {`"key":"k","partition":"p","where":{"p":"A"},` + counts, partitioned, []string{
			`{"t":1,"p":"A","k":"x"}`, "event 1 <x> @A",
			`{"t":2,"p":"B"}`, "time 2 <> @B",
			`{"t":12,"p":"B"}`, "time 12 <> @B",
			`{"t":25,"p":"A","k":"x"}`, "event 25 <x> @A",
			`{"t":26,"p":"B"}`, "time 26 <> @B",
			`{"p":"B"}`, "",
			`{"t":"soon","p":"B"}`, `rejected: field "t" is "soon"…`,
		}},
		"seconds read as milliseconds": {`"time_format":"unix_ms",` + counts, untimed, []string{
			`{"t":1700000000}`, `event 1.7e+06 <> @; warning: field "t" looks like seconds, but time_format is unix_ms, which puts it in January or February 1970: set time_format: unix_s`,
			`{"t":1700000000000}`, "event 1.7e+09 <> @",
			`{"t":5000}`, "event 5 <> @",
		}},
		"bad records stop nothing": {`"aggregates":{"x":"sum(v)"}`, untimed, []string{
			`{"t":1,"v":null}`, "event 1 <> @",
			`{}`, `rejected: field "t" is missing`,
			`{"t":"soon"}`, `rejected: field "t" is "soon": not a time…`,
			`{"T ":1}`, `rejected: field "t" is missing, but there is "T "…`,
			`{"t":1,"v":"lots"}`, `rejected: field "v" is "lots", not a number: if that stands for a missing value, list it in nulls`,
			`{"t":1,"v":"12%"}`, `rejected: field "v" is "12%", not a number: take off the percent sign…`,
			`{"t":1,"v":true}`, `rejected: field "v" is a boolean, not a number`,
			`{"t":1,"v":"1,5"}`, `rejected: field "v" is "1,5", with a decimal comma…`,
			`{"t":1,"V":1}`, `event 1 <> @; warning: field "v" is missing, but there is "V"…`,
			`{"t":1,`, "rejected: not valid JSON…",
			`{"t":11,"v":1}`, "event 11 <> @",
		}},
		"missing fields": {`"where":{"k":"paid"},"aggregates":{"x":"sum(v)","y":"max(v)","z":"top(1, id, a*b)"}`, untimed, []string{
			`{"t":1,"k":"paid","vv":1,"id":1,"a*b":1}`, `event 1 <> @; warning: field "v" is missing from a record, which is left out of sum(v): check the name if every record should have it`,
			`{"t":1,"k":"paid","v":1,"id":1,"a":1}`, `event 1 <> @; warning: field "a*b" is missing from a record, which is left out of top(1, id, a*b): it is taken as one name…`,
			`{"t":1,"kk":"paid"}`, `time 1 <> @; warning: field "k" is missing from a record, which where therefore drops…`,
			`{"t":1,"k":null}`, "time 1 <> @",
		}},
		"the map form of where does not compare": {`"where":{"v":">5","s":["!=x",null]},` + counts, untimed, []string{
			`{"t":1,"v":7}`, "time 1 <> @",
			`{"t":1,"v":">5","s":"y"}`, "time 1 <> @",
			`{"t":1,"v":">5"}`, "event 1 <> @",
		}},
		"dates in digits alone": {`"key":"k",` + counts, untimed, []string{
			`{"t":20260301,"k":1}`, `event 2.0260301e+07 <1> @; warning: field "t" is read as a Unix time in 1970, but it looks like a date: if it is one, set time_format: "%Y%m%d"`,
			`{"t":2026030110,"k":1}`, `event 2.02603011e+09 <1> @; warning: field "t" is read as a Unix time in 2034, but it looks like a date: if it is one, set time_format: "%Y%m%d%H"`,
			`{"t":209912312359,"k":1}`, `event 2.09912312359e+08 <1> @; warning: field "t" is read as a Unix time in 1976, but it looks like a date: if it is one, set time_format: "%Y%m%d%H%M"`,
			`{"t":"19900101","k":1}`, "event 1.9900101e+07 <1> @; warning…",
			`{"t":20260301100000,"k":1}`, `rejected: field "t" is 20260301100000: as milliseconds…`,
			`{"t":19891231,"k":1}`, "event…",
			`{"t":20260231,"k":1}`, "event…",
			`{"t":"1976-06-02","k":1}`, "event…",
		}},
		"a day and a month": {counts, untimed, []string{
			`{"t":"28.03.2026 00:30"}`, dayAndMonth(`"28.03.2026 00:30"`) + `"%d.%m.%Y %H:%M"`,
			`{"t":"3/1/26, 10:00 AM"}`, dayAndMonth(`"3/1/26, 10:00 AM"`) + `"%d/%m/%y, %I:%M %p" or "%m/%d/%y, %I:%M %p"`,
		}},
		"digits that are said to be seconds": {`"time_format":"unix_s",` + counts, untimed, []string{
			`{"t":20260301}`, "event…",
		}},
		"keys": {`"key":"k",` + counts, untimed, []string{
			`{"t":1,"k":7}`, "event 1 <7> @",
			`{"t":"1","k":"7"}`, "event 1 <7> @",
			`{"t":-1,"k":""}`, "event -1 <> @",
			`{"t":1,"k":"NA"}`, "event 1 <NA> @",
			`{"t":1,"k":"a|\u0062"}`, "event 1 <a|b> @",
			`{"t":1,"k":"12345678"}`, "event 1 <12345678> @",
			`{"t":1,"k":"1234567890abcdef"}`, "event 1 <1234567890abcdef> @",
			`{"t":1,"k":"1234567890abcdefg"}`, "event 1 <1234567890abcdefg> @",
			`{"t":1,"k":null}`, `rejected: field "k" is null…`,
			`{"t":1}`, `rejected: field "k" is missing`,
		}},
		"joined keys": {`"key":["a","b"],` + counts, untimed, []string{
			`{"t":1,"a":"x|","b":"y"}`, `event 1 <x\||y> @`,
			`{"t":1,"a":"x","b":"|y"}`, `event 1 <x|\|y> @`,
			`{"t":1,"a":"x\\","b":"y"}`, `event 1 <x\\|y> @`,
		}},
		"where": {`"where":{"a":[1.5,"x",null],"b":true},` + counts, untimed, []string{
			`{"t":1,"a":"1.50","b":"true"}`, "event 1 <> @",
			`{"t":1,"a":"NA","b":true}`, "event 1 <> @",
			`{"t":1,"a":"x","b":"TRUE"}`, "event 1 <> @",
			`{"t":1,"a":"x","b":"False"}`, "time 1 <> @",
			`{"t":1,"a":"X","b":true}`, "time 1 <> @",
			`{"t":1,"a":"x","B":true}`, `time 1 <> @; warning: field "b" is missing, but there is "B"…`,
		}},
		"punctuation": {`"key":"k","partition":"p","watermark":"w",` + counts, partitioned | abi.SettingPunctuated, []string{
			`{"t":5,"k":"x","p":"A"}`, "event 5 <x> @A",
			`{"t":5,"k":"x","p":"A","w":9}`, "event 5 <x> @A; watermark 9 <> @A",
			`{"p":"A","w":9}`, "watermark 9 <> @A",
			`{"k":"x","p":"A","w":9}`, `rejected: field "t" is missing`,
			`{"w":9}`, `rejected: field "p" is missing`,
		}},
		"punctuation alone": {`"watermark":"w",` + counts, untimed | abi.SettingPunctuated, []string{
			`{"w":9}`, "watermark 9 <> @",
		}},
		"each": {`"each":"r","key":"k","where":"r.v > 0 or n",` + counts, untimed, []string{
			`{"k":"a","t":9,"r":[{"t":1,"v":1},{"v":1,"k":"b"},{"t":3,"v":0,"n":false}]}`, "event 1 <a> @; event 9 <b> @; time 3 <> @",
			`{"k":"a","r":[{"t":1,"v":1},{"t":2,"v":"x"}]}`, `rejected: element r[1]: field "v" is "x", not a number…`,
			`{"k":"a","r":[{"t":1,"v":1,"k":null}]}`, `rejected: element r[0]: field "k" is null…`,
			`{"t":5,"r":[]}`, "time 5 <> @",
			`{"r":null}`, "",
			`{"t":5}`, `time 5 <> @; warning: field "r" is missing from a record, which therefore gives no event…`,
			`{"t":5,"r":{"v":1}}`, `rejected: field "r" is an object, not an array: each needs one`,
		}},
		"each of plain values": {`"each":"a.r","key":"a.r",` + counts, untimed, []string{
			`{"t":1,"a":{"r":[7,"x"]}}`, "event 1 <7> @; event 1 <x> @",
		}},
		"each of rows": {`"each":"a.r","key":"a.r[1]",` + counts, untimed, []string{
			`{"t":1,"a":{"r":[[0,"x"],[0,"y"]]}}`, "event 1 <x> @; event 1 <y> @",
			`{"t":1,"a":{"r":[[0,"x"],[0]]}}`, `rejected: element a.r[1]: field "a.r[1]" is missing`,
		}},
		"each with a long field of the record": {`"each":"r","select":{"x":"last(s)"}`, untimed, []string{
			`{"t":1,"s":"` + strings.Repeat(`\n`, 1<<19) + `","r":[1,2,3,4,5,6,7]}`, "event 1 <> @; …",
			`{"t":1,"s":"` + strings.Repeat(`\n`, 1<<19) + `","r":[1,2,3,4,5,6,7,8]}`, "rejected: the events of the record take more than 8 MiB…",
		}},
		"nulls that the config lists": {`"nulls":["NA",0],"key":"k",` + counts, untimed, []string{
			`{"t":1,"k":""}`, "event 1 <> @",
			`{"t":1,"k":"NA"}`, `rejected: field "k" is "NA", which nulls says is null…`,
			`{"t":0,"k":"a"}`, `rejected: field "t" is 0, which nulls says is null…`,
		}},
		"fields with a dollar sign": {"\"key\":[\"$resource\",\"`$subject`\",\"`$subjct`\"]," + counts, untimed, []string{
			`{"t":1,"$resource":1,"$subject":2,"$subjct":3}`, "event 1 <1|2|3> @",
		}},
		"each of the payload": {`"each":".",` + counts, untimed, []string{
			` [{"t":1}, {"t":2}] `, "event 1 <> @; event 2 <> @",
			"{\"t\":1}\r\n{\"t\":2}{\"t\":3}\n", "event 1 <> @; event 2 <> @; event 3 <> @",
			`[]`, "",
			`[{"t":1},5]`, "rejected: element [1]: the record is a number, not a JSON object",
			`{"t":1} {"t":`, "rejected: not valid JSON: it is cut off after byte 13",
			``, "rejected: not valid JSON: the record is empty",
			"[" + strings.Repeat(`{"t":1},`, maxOutputs-1) + `{"t":1}]`, "event 1 <> @; …",
			"[" + strings.Repeat(`{"t":1},`, maxOutputs) + `{"t":1}]`, "rejected: each finds more than 10000 elements…",
		}},
		"a watermark comes after all the elements": {`"each":"r","watermark":"w",` + counts, untimed | abi.SettingPunctuated, []string{
			`{"w":9,"r":[{"t":1},{"t":2}]}`, "event 1 <> @; event 2 <> @; watermark 9 <> @",
			`{"r":[{"t":1,"w":2},{"t":2,"w":5},{"t":3,"w":4}]}`, "event 1 <> @; event 2 <> @; event 3 <> @; watermark 5 <> @",
			`{"w":9,"r":[]}`, "watermark 9 <> @",
		}},
		"rejections that name the fix": {`"key":"l.a.b/c",` + counts, untimed, []string{
			`[{"t":1}]`, "rejected: the record is an array, not a JSON object; to make an event of each object in it, set each: .",
			`{"t":1}{"t":2}`, `rejected: not valid JSON: unexpected "{" at byte 8; to make an event of each object in it, set each: .`,
			`[1]`, "rejected: the record is an array, not a JSON object",
			`{"d":{"items":[{"t":1}]}}`, `rejected: field "t" is missing; the elements of d.items have it: to make an event of each, set each: d.items`,
			`{"t":1,"l":{"a.b/c":1}}`, "rejected: field \"l.a.b/c\" is missing; the record has l.`a.b/c`: write that",
			`{"t":1,"h":NaN}`, "rejected: not valid JSON: NaN at byte 12 is not JSON…",
			"\x1f\x8b\x08", "rejected: not valid JSON: it is compressed with gzip…",
		}},
		"names that were meant otherwise": {`"where":"s = paid or unit-price > 0 or items.n > 0",` + counts, untimed, []string{
			`{"t":1,"s":1,"unit":2,"price":1}`, `event 1 <> @; warning: field "paid" is missing from a record, so it is null in where: ` +
				`check the name if every record should have it; if it is meant as a text, write 'paid'`,
			`{"t":1,"s":1,"paid":2,"unit":1,"items":{"n":1}}`, `event 1 <> @; warning: field "price" is missing from a record, so it is null in ` +
				`where: check the name if every record should have it; if the hyphen…`,
			`{"t":1,"s":1,"paid":2,"unit":1,"price":1,"items":[]}`, `time 1 <> @; warning: field "items.n" is missing from a record, so it is ` +
				`null in where: check the name if every record should have it; if items is an array, set each: items`,
		}},
		"paths": {"\"key\":[\"l.`a.b`\",\"m[1].p\"],\"aggregates\":{\"x\":\"sum(m.0.p)\"}", untimed, []string{
			`{"t":1,"l":{"a.b":"web"},"m":[{"p":1},{"p":2}]}`, `event 1 <web|2> @; warning: field "m.0.p" is missing from a record, ` +
				`which is left out of sum(m.0.p): an element of an array is written m[0].p`,
		}},
		"a computed time and key": {`"let":{"t":"d || h","k":"lower(s)"},"time_format":"%Y%m%d%H%M","key":"k","where":"s <> 'x'",` + counts, untimed, []string{
			`{"d":19700101,"h":"0001","s":"A"}`, "event 60 <a> @",
			`{"d":19700101,"h":"x","s":"A"}`, `rejected: let.t is "19700101x": it does not fit…`,
			`{"d":19700101,"h":null,"s":"A"}`, "rejected: let.t is null…",
			`{"d":19700101,"h":null,"s":"x"}`, "",
		}},
		"an unused partition": {`"partition":"p","time_zone":"Europe/Berlin",` + counts, untimed, []string{
			`{"t":"1970-01-01 01:00:05"}`, "event 5 <> @",
		}},
	} {
		h := open(t, `{"time":"t",`+c.config+`}`, c.settings)
		for i := 0; i < 2*len(c.script); i += 2 { // twice, since the reader learns layouts
			payload, want := c.script[i%len(c.script)], c.script[i%len(c.script)+1]
			got := describe(h, abi.Record{Payload: []byte(payload)})
			if start, cut := strings.CutSuffix(want, "…"); got != want && !(cut && strings.HasPrefix(got, start)) {
				t.Errorf("%s: %s\n got %s\nwant %s", name, payload, got, want)
			}
		}
	}
}

func TestTheAdvisedFormatReadsTheDate(t *testing.T) {
	for _, digits := range []string{"20260301", "2026030100", "202603010000", "20260301000000"} {
		r := abi.Record{Payload: []byte(`{"t":` + digits + `}`)}
		_, advice, _ := strings.Cut(describe(open(t, `{"time":"t",`+counts+`}`, untimed), r), "set time_format: ")
		format, _, _ := strings.Cut(advice, ";")
		if got := describe(open(t, `{"time":"t","time_format":`+format+`,`+counts+`}`, untimed), r); got != "event 1.7723232e+09 <> @" {
			t.Errorf("%s with %s: got %s", digits, format, got)
		}
	}
}

func TestEnvelope(t *testing.T) {
	record := func(headers ...string) abi.Record {
		r := abi.Record{HasArrival: true, Arrival: 3e9, Subject: []byte("a.b"), Payload: []byte(`{"t":1}`)}
		for i := 0; i < len(headers); i += 2 {
			r.Headers = (&abi.Header{Name: []byte(headers[i]), Value: []byte(headers[i+1])}).Append(r.Headers)
		}
		return r
	}
	upstream := record()
	upstream.HasTime, upstream.Time = true, 7e9
	h := open(t, `{"time":"$arrival","key":["$subject","$header.Id"],`+counts+`}`, untimed|abi.SettingArrival)
	mixed := open(t, `{"time":"t",`+counts+`}`, untimed|abi.SettingTimed)
	sourced := abi.Record{HasArrival: true, Arrival: 3e9 + 1, Source: []byte("orders"), Payload: []byte(`{"t":"Dec 31 23:59:59","ms":1000}`)}
	computed := open(t, `{"let":{"k":"$source || ' ' || $arrival - ms","at":"3"},"time":"at","key":"k",`+counts+`}`, untimed|abi.SettingArrival)
	syslog := open(t, `{"time":"t","time_format":"%b %e %T",`+counts+`}`, untimed|abi.SettingArrival)
	for _, c := range []struct{ got, want string }{
		{describe(h, record("Other", "o", "Id", "\"1\"", "Id", "2")), `event 3 <a.b|"1"> @`},
		{describe(h, record("id", "1")), `but there is "$header.id"`},
		{describe(h, abi.Record{HasArrival: true, Subject: []byte("a"), Headers: record("Id", "1").Headers, Payload: []byte("ping")}), "event 0"},
		{describe(computed, sourced), "event 3 <orders 2000.000001> @"},
		{describe(syslog, sourced), "event -1 <> @"},
		{describe(mixed, record()), "event 1"},
		{describe(mixed, upstream), "event 7"},
	} {
		if !strings.Contains(c.got, c.want) {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

// A where that keeps everything sends each record the long way, and a list of nulls then sends each field through its evaluator.
func TestShortWayGivesTheSameBytes(t *testing.T) {
	for _, key := range []string{`"k"`, `[]`, `["k","v"]`} {
		compareWays(t, key)
	}
}

func compareWays(t *testing.T, key string) {
	config := `{"time":"t","key":` + key + `,"aggregates":{"n":"count","a":"sum(v)","b":"stddev(v)"}`
	short, long := open(t, config+`}`, untimed), open(t, config+`,"where":"true"}`, untimed)
	longest := open(t, config+`,"nulls":[""]}`, untimed)
	for size := range 40 {
		for _, v := range []string{"0", "-9223372036854775808", "1.50", `"-0.0"`, "1e2", `"1\u0030"`, "true", "null"} {
			at := []string{fmt.Sprint(17 << (size + 16)), `"2026-03-01T10:00:00Z"`, "1772359200.5", `"1772359200"`, "true"}[size%5]
			r := abi.Record{Payload: fmt.Appendf(nil, `{"t":%s,"k":"%.*s","v":%s}`, at, size, strings.Repeat("abcdefghijk", 4), v)}
			got, want := fmt.Sprint(short.Extract(r)), fmt.Sprint(long.Extract(r))
			if got != want || size > 0 && got != fmt.Sprint(longest.Extract(r)) {
				t.Fatalf("%s: got %s, want %s", r.Payload, got, want)
			}
		}
	}
}
