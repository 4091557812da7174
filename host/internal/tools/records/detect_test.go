package records

import (
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

func TestAnObjectIsOneRecordWhereverItsLinesBreak(t *testing.T) {
	tokens := strings.Fields(`{ "items" : [ {"a":1} , {"a":2} ] , "next" : null }`)
	for breaks := range 1 << (len(tokens) - 1) {
		var object strings.Builder
		for i, token := range tokens {
			object.WriteString(token)
			if breaks>>i&1 == 1 {
				object.WriteByte('\n')
			}
		}
		if got := transcribe(strings.NewReader(object.String()+"\n"), Options{Name: "a.ndjson"}); len(got) != 1 || got[0] != object.String() {
			t.Fatalf("%q became %q", object.String(), got)
		}
	}
	const page = "{\"items\":[{},\n{}]}"
	expect(t, "\n\ufeff"+page+"\n"+page, Options{}, page, page)
}

func TestABrokenObjectIsOneRecord(t *testing.T) {
	for _, object := range []string{"{\"n\":NaN,\"items\":[\n{},\n{}\n]}", "{\"n\":NaN,\"items\":[\n{}\n]}", "{\"items\":[{},\n{},\n{}"} {
		expect(t, object, Options{}, object)
	}
}

func TestACutFirstLineIsNoStartOfAnObject(t *testing.T) {
	for _, first := range []string{`{"a":`, `{"a":[`, `{"a":[1,`, `{"a":"x`, `{`} {
		expect(t, first+"\n{}\n", Options{}, first, "{}")
		expect(t, first+"\n{}\n{}\n", Options{}, first, "{}", "{}")
	}
}

func TestAnObjectAboveTheLimitNamesTheWayOut(t *testing.T) {
	for _, item := range []string{"{},\n", "{},"} {
		got := transcribe(strings.NewReader(`{"items":[`+strings.Repeat(item, limit.RecordBytes/3)+"{}]}\n"), Options{})
		if len(got) != 1 || !strings.Contains(got[0], "larger than 8 MiB") || !strings.Contains(got[0], "jq -c '.FIELD[]' FILE") {
			t.Errorf("with items %q, got %.300q", item, got)
		}
	}
}

func TestArraysOnLinesStayWholeForAPluginThatTakesThem(t *testing.T) {
	const a, b = `[{"a":1},{"a":2}]`, `[{"a":3}]`
	opts := Options{Fields: Fields{Needed: []string{"a"}, Possible: []string{wholePayload}}}
	for _, saved := range savings(t, a+"\n[]\n"+b+"\n") {
		expect(t, saved, opts, a, "[]", b)
	}
	expect(t, a+"\n", opts, `{"a":1}`, `{"a":2}`)
	expect(t, "a,-\n1,2\n", opts, `{"a":1,"-":2}`)
}

func TestACaptureIsKnownAfterOtherToolsHaveChangedIt(t *testing.T) {
	const line = `{"wasmark_capture":1,"arrival":"2026-03-01T10:00:00Z","payload":"ping"}`
	indented := strings.NewReplacer("{", "{\n  ", ",", ",\n  ", "}", "\n}\n").Replace(line)
	for _, text := range []string{"[" + line + "," + line + "]", "[\n" + line + ",\n" + line + "\n]", indented + indented} {
		expect(t, text, Options{}, "ping", "ping")
		expect(t, text, Options{Format: Capture}, "ping", "ping")
	}
	expect(t, "# Monday\n"+line, Options{}, "rejected # Monday: not a line of a capture…", "ping")
}
