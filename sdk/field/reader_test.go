package field

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

var paths = []string{"a", "b", "a.b", "a.b.c", "é", "a long name of more than sixteen bytes", ""}

func readerOf(paths ...string) (*Reader, []*Value) {
	r := new(Reader)
	var values []*Value
	for _, path := range paths {
		values = append(values, r.Field(path))
	}
	return r, values
}

// expected finds a path with encoding/json.
func expected(doc []byte, path string) json.RawMessage {
	member := func(doc []byte, name string) json.RawMessage {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(doc, &object)
		return object[name]
	}
	if whole := member(doc, path); whole != nil {
		return whole
	}
	for name := range strings.SplitSeq(path, ".") {
		doc = member(doc, name)
	}
	return doc
}

// checkStream holds one reader, which learns layouts as it goes, to
// encoding/json and to a fresh reader for each record.
func checkStream(t *testing.T, docs [][]byte) (matched int) {
	t.Helper()
	r, values := readerOf(paths...)
	for _, doc := range docs {
		err := r.Read(doc)
		fresh, freshValues := readerOf(paths...)
		if want := fresh.Read(doc); fmt.Sprint(err) != fmt.Sprint(want) {
			t.Fatalf("%q: %v, but a fresh reader says %v", doc, err, want)
		}
		if bytes.Count(doc, []byte("["))+bytes.Count(doc, []byte("{")) > MaxDepth {
			continue
		}
		if _, err := Parse(doc); (err == nil) != json.Valid(doc) {
			t.Fatalf("Parse(%q) = %v, against encoding/json", doc, err)
		}
		if (err == nil) != (json.Valid(doc) && bytes.TrimSpace(doc)[0] == '{') {
			t.Fatalf("Read(%q) = %v, against encoding/json", doc, err)
		}
		for i, v := range values {
			var want []byte
			if err == nil {
				want = expected(doc, v.Name())
			}
			if !bytes.Equal(v.JSON(), want) || v.place != freshValues[i].place || v.Lookalike() != freshValues[i].Lookalike() {
				t.Fatalf("%q: field %q is %q, want %q, and the same as a fresh reader's", doc, v.Name(), v.JSON(), want)
			}
			checkValue(t, v)
		}
		if r.layouts.current > 0 {
			matched++
		}
	}
	return matched
}

func checkValue(t *testing.T, v *Value) {
	t.Helper()
	want, err := strconv.ParseInt(string(v.JSON()), 10, 64)
	if n, ok := v.Int(); ok != (err == nil) || ok && n != want {
		t.Fatalf("Int of %s = %d, %v", v.JSON(), n, ok)
	}
	switch v.Kind() {
	case String:
		var want string
		text, _ := v.Text()
		if err := json.Unmarshal(v.JSON(), &want); err != nil || string([]rune(string(text))) != want {
			t.Fatalf("Text of %s = %q, want %q (%v)", v.JSON(), text, want, err)
		}
	case Number:
		want, wantErr := strconv.ParseFloat(string(v.JSON()), 64)
		if f, err := v.Float(); (err == nil) != (wantErr == nil) || err == nil && f != want {
			t.Fatalf("Float of %s = %v, %v", v.JSON(), f, err)
		}
	}
}

var scalars = strings.Fields(`0 -0 7 -7 12345678 123456789 1234567890123456 9223372036854775807 9223372036854775808
	-9223372036854775808 -9223372036854775809 99999999999999999999 1.5 -0.25 0.123456789012345678 1e5 1E-5 1.5e+300 1e999
	true false null "" "x" "1234567" "12345678" "é" "\n\"\\" "\u00e9" "\ud83d\ude00" "\ud83d" "seventeen-letters" {} [] {"b":1}
	01 - 1. .5 1e 1e+ +1 --1 1.5.5 tru nul falsy "\x" "\u12" "\u12g4" "open "a"b" 1,5`)

var shapes = []string{
	`{"a":%s,"b":%s}`, `{"a":%s,"b":%s,"c":1}`, `{"b":%s,"a":%s}`, ` { "a" : %s , "b" : %s } `, `{"a":%s,"a":%s}`,
	`{"a":{"b":%s},"a.b":%s}`, `{"a.b":%s,"a":{"b":{"c":%s}}}`, `{"\u0061":%s,"\u00e9":%s}`, `{"x":[%s,%s]}`, `{"A":%s," b":%s}`,
	`{"a long name of more than sixteen bytes":%s,"":%s}`, `{"a":%s,"x":{"a":%s}}`, `{"a":%s,"b":%s}}`, `{"a":%s,"b":%s`, `[%s,%s]`,
}

func randomStream(random *rand.Rand, size int) (docs [][]byte) {
	mine := []string{shapes[random.IntN(len(shapes))], shapes[random.IntN(len(shapes))], shapes[0]}
	for range size {
		doc := fmt.Appendf(nil, mine[random.IntN(3)], scalars[random.IntN(len(scalars))], scalars[random.IntN(len(scalars))])
		switch random.IntN(12) {
		case 0:
			doc[random.IntN(len(doc))] = byte(random.UintN(256))
		case 1:
			doc = doc[:random.IntN(len(doc))]
		}
		docs = append(docs, doc)
	}
	return docs
}

func TestAgreesWithEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	matched := 0
	for range 100 {
		matched += checkStream(t, randomStream(random, 80))
	}
	if matched < 600 {
		t.Errorf("only %d records matched a layout, too few to have tested that", matched)
	}
}

// FuzzReader takes records separated by 0xff bytes.
func FuzzReader(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for i, scalar := range scalars {
		shape := shapes[i%len(shapes)]
		f.Add(fmt.Appendf(nil, shape+"\xff"+shape, "1", `"x"`, scalar, scalar))
		f.Add(bytes.Join(randomStream(random, 4), []byte{0xff}))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		docs := bytes.Split(stream, []byte{0xff})
		checkStream(t, append(append(docs, stream), docs...))
	})
}

func TestLimits(t *testing.T) {
	r, values := readerOf("a")
	nested := func(depth int) []byte {
		return []byte(`{"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}")
	}
	if err := r.Read(nested(MaxDepth)); err != nil {
		t.Error(err)
	}
	if err := r.Read(nested(MaxDepth + 1)); err == nil || !strings.Contains(err.Error(), "deeper than 256") {
		t.Errorf("one level too deep: %v", err)
	}
	// Layouts that are too many or too long, and objects too big to copy, cost only time.
	for n := 0; n < 2*maxSteps; n += 1 + n/50 {
		doc := fmt.Appendf(nil, `{"x%d":[%s"%s"],"a":%d}`, n, strings.Repeat("1,", n), strings.Repeat("x", n%9/8*maxPadded), n)
		for range 2 {
			err := r.Read(doc)
			if got, _ := values[0].Int(); err != nil || got != int64(n) || len(r.layouts.steps) > maxSteps {
				t.Fatalf("record %d: a = %d with %d steps, %v", n, got, len(r.layouts.steps), err)
			}
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	r, values := readerOf("a.b")
	for doc, want := range map[string]string{
		" ":                     "empty",
		"\xef\xbb\xbf{}":        "byte-order mark",
		"{\x00}\x00":            "UTF-16",
		`{"a":1`:                "cut off after byte 6",
		`{"a":1,5}`:             "decimal comma",
		`{'a':1}`:               `unexpected "'" at byte 2`,
		`[1]`:                   "is an array, not a JSON object",
		`{}`:                    `field "a.b" is missing`,
		`{"A":{"b ":1}}`:        `there is "A.b ", which differs only in case or spaces`,
		`{" A.B":1}`:            `there is " A.B"`,
		`{"a.b":null}`:          "is null, not a number",
		`{"a.b":"many"}`:        `field "a.b" is "many", not a number`,
		`{"a.b":"NaN"}`:         "not a number",
		`{"a.b":"0x10"}`:        "not a number",
		`{"a.b":"-"}`:           "not a number",
		`{"a.b":"1.234,5"}`:     "decimal comma",
		`{"a":{"b":1e999}}`:     "beyond the greatest number",
		`{"a":{"b":1},"a":{}}`:  "missing",
		`{"a":{"b":1},"a":"x"}`: "missing",
	} {
		err := r.Read([]byte(doc))
		if err == nil {
			_, err = values[0].Float()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", doc, err, want)
		}
	}
}

func TestAll(t *testing.T) {
	v, err := Parse([]byte(` { "\u0061" : [ 1 , {"x":2} ] , "b":"c" } `))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for member := range v.All() {
		got = append(got, member.Name())
		for element := range member.All() {
			got = append(got, element.Name()+"="+string(element.JSON()))
		}
	}
	if want := `a 0=1 1={"x":2} b`; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	r, values := readerOf("a", "b.c")
	for _, doc := range []string{`{"a":"\n","b":{"c":1.5}}`, `{"\u0061":"x","b":{"c":[2]}}`} {
		doc := []byte(doc)
		if n := testing.AllocsPerRun(50, func() {
			if r.Read(doc) != nil {
				t.Fatal("refused")
			}
			_, _ = values[0].Text()
		}); n > 0 {
			t.Errorf("%s: %v allocations", doc, n)
		}
	}
}
