package records

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var orderFields = Fields{Needed: []string{"at", "shop_id", "amount"}, Verbatim: []string{"shop_id"}}

// transcribe returns a line for each record, note and error, in order.
func transcribe(src io.Reader, opts Options) (lines []string) {
	opts.Note = func(message string) { lines = append(lines, "note: "+message) }
	r, err := NewReader(src, opts)
	for position := uint64(1); err == nil; position++ {
		var record *Record
		record, err = r.Next()
		switch {
		case err != nil:
		case record.Position != position:
			err = fmt.Errorf("record %d has position %d", position, record.Position)
		case record.Fault != "":
			lines = append(lines, fmt.Sprintf("rejected %.30s: %s", record.Payload, record.Fault))
		default:
			lines = append(lines, string(record.Payload))
		}
	}
	if !errors.Is(err, io.EOF) {
		lines = append(lines, "error: "+err.Error())
	}
	return lines
}

// expect reads text whole, and a short one also a byte at a time. A wanted line that ends in … is a prefix.
func expect(t *testing.T, text string, opts Options, want ...string) {
	t.Helper()
	sources := []io.Reader{strings.NewReader(text)}
	if len(text) < 1<<16 {
		sources = append(sources, iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(text))))
	}
	for _, src := range sources {
		got := transcribe(src, opts)
		ok := len(got) == len(want)
		for i := 0; ok && i < len(got); i++ {
			prefix, cut := strings.CutSuffix(want[i], "…")
			ok = got[i] == want[i] || cut && strings.HasPrefix(got[i], prefix)
		}
		if !ok {
			t.Errorf("from %.200q\n got %.300q\nwant %.300q", text, got, want)
			return
		}
	}
}

func zipped(t *testing.T, text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	if _, err := io.WriteString(w, text); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return buf.String()
}

// savings returns text as different programs would save it.
func savings(t *testing.T, text string) []string {
	all := []string{
		text, "\ufeff" + text, strings.TrimSuffix(text, "\n"), "\n \n" + text + "\n\t\n\x1a", zipped(t, text),
		strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "\n", "\r\r\n"),
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, wide, zipped(t, wide))
	}
	return all
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	a, b := `{"a":"é}\"]"}`, `{"b":[{"c":1}]}`
	for _, text := range []string{a + "\n" + b + "\n", "[" + a + "," + b + "]\n", "[\n  " + a + ",\n  " + b + "\n]\n"} {
		for _, saved := range savings(t, text) {
			expect(t, saved, Options{}, a, b)
			expect(t, saved, Options{Name: "wrong.csv"}, a, b)
		}
	}
	expect(t, "\ufeff"+a+"\n\ufeff"+b, Options{}, a, b)
	pretty := "{\n  \"a\": [\n{}\n]\n}"
	expect(t, pretty+"\n"+pretty+pretty, Options{}, pretty, pretty, pretty)
}

func TestBrokenJSONStopsNothing(t *testing.T) {
	expect(t, "{\"a\":\n{\"b\":1}\nwords\n\xff", Options{}, `{"a":`, `{"b":1}`, "words", "\xff")
	expect(t, "A title\n{\"b\":1}", Options{}, "A title", `{"b":1}`)
	expect(t, "[\n{\"a\":\"x,\n{\"b\":1,\n{\"c\":1}, 5, \"x,y\"]", Options{}, `{"a":"x,`, `{"b":1,`, `{"c":1}`, "5", `"x,y"`)
	expect(t, `[{"a":1},{"b"`, Options{}, `{"a":1}`, `{"b"`, "note: the JSON array is never closed…")
}

func TestFormatHints(t *testing.T) {
	expect(t, "<a/>\n<b/>", Options{Name: "x.JSONL.gz"}, "<a/>", "<b/>")
	expect(t, "[1]\n[2]", Options{Format: NDJSON}, "[1]", "[2]")
	expect(t, "[id],b\nx,2", Options{Name: "x.csv"}, `{"[id]":"x","b":2}`)
	expect(t, "at,shop_id,amount\n1,a,2", Options{Name: "x.ndjson", Fields: orderFields}, `{"at":1,"shop_id":"a","amount":2}`)
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"PK\x03\x04rest":                "this is an Excel workbook…",
		"\xd0\xcf\x11\xe0rest":          "this is an Excel 97-2003 workbook…",
		"\x28\xb5\x2f\xfdrest":          "this file is compressed with zstd…",
		"a\x00,\x00b\x00":               "the file is binary, UTF-32, or UTF-16 with no byte-order mark…",
		"\xff\xfe\x00\x00a\x00\x00\x00": "the file is binary, UTF-32…",
		"\x7fELF\x02\x01\x00":           "the file is binary…",
		"1,a,2\n2,b,3": `read as CSV, the file has no header that names "at", "shop_id", "amount"; ` +
			`the likeliest line has "1", "a", "2"…`,
		"at,AMOUNT,Amount\n1":   `the CSV header has two columns that stand for "amount"…`,
		"at,caf\xe9\n1,2":       "the CSV header is not UTF-8…",
		zipped(t, "{}\n")[:12]:  "unpack gzip, which may be damaged or cut short…",
		zipped(t, "PK\x03\x04"): "this is an Excel workbook…",
	} {
		expect(t, text, Options{Fields: orderFields}, "error: "+want)
	}
	expect(t, "1,a\n2,b", Options{}, "error: read as CSV, the file starts with data…")
	for _, text := range []string{"", "\n \n", "\ufeff", "[]", "at,shop_id,amount\n", ",,\n"} {
		expect(t, text, Options{Fields: orderFields})
	}
}

func TestAFailedReadIsNotTheEnd(t *testing.T) {
	for _, text := range []string{"{\"a\":1}\n{\"a\":2", "[{\"a\":1},{\"a\":2", "a\n1\n2"} {
		got := transcribe(io.MultiReader(strings.NewReader(text), iotest.ErrReader(errors.New("disk on fire"))), Options{})
		if diff := cmp.Diff([]string{`{"a":1}`, "error: disk on fire"}, got); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const (
		clean = "at,shop_id,amount\n1,007,2.5\n2,é,1200\n"
		comma = `note: column "amount", as in 2,5, is read with a decimal comma…`
	)
	first, second := `{"at":1,"shop_id":"007","amount":2.5}`, `{"at":2,"shop_id":"é","amount":1200}`
	opts := Options{Fields: orderFields}
	for _, text := range append(savings(t, clean),
		strings.ReplaceAll(clean, ",", ";"), strings.ReplaceAll(clean, ",", "\t"), strings.ReplaceAll(clean, ",", "|"),
		strings.ReplaceAll(clean, ",", " , "), strings.ReplaceAll(clean, "\n", ",,\n"),
		"sep=^\n"+strings.ReplaceAll(clean, ",", "^"),
		",,\n"+strings.ReplaceAll(clean, "\n", "\n,,\n;;;\n\"\",\"\",\"\"\n"),
		strings.Replace(clean, "at,shop_id,amount", " AT ,Shop ID,\"Amount\u00a0\"", 1),
		strings.Replace(clean, "\n2", "\n\ufeffat,shop_id,amount\n2", 1),
		",at,shop_id,amount\n0,1,007,2.5\n1,2,é,1200\n",
		"\"at\",\"shop_id\",\"amount\"\n\"1\",\"007\",\"2.5\"\n\"2\", \"é\" ,\"1,200\"\n",
	) {
		expect(t, text, opts, first, second)
	}
	expect(t, "Orders, by amount\nShop ID,all,\n\n"+clean, opts, `note: skipped 2 line(s) above the CSV header, starting with "Orders"`,
		first, second)
	expect(t, "Orders,,\n"+clean, Options{}, "note: skipped 1 line(s)…", first, second)
	expect(t, "at;shop_id;amount\n1;007;2,5\n2;é;1.200\n", opts, comma, first, second)
	expect(t, "at,shop_id,amount\n1,007,\"2,5\"\n2,é,1200\n", opts, comma, first, second)
}

func TestCSVNames(t *testing.T) {
	expect(t, "Amount,amount,x,x\n1,2,3,4", Options{Fields: Fields{Needed: []string{"amount"}}}, `{"Amount":1,"amount":2,"x":3,"x_2":4}`)
	expect(t, "at,shop_id,total\n1,2,3", Options{Fields: orderFields},
		`note: the pipeline reads "amount", but the CSV header on line 1 has only "at", "shop_id", "total"`, `{"at":1,"shop_id":2,"total":3}`)
}

func TestDecimalMarksAreNotGuessedInSilence(t *testing.T) {
	fields := Fields{Possible: []string{"a", "b", "k"}, Verbatim: []string{"k"}}
	opts := Options{Fields: fields}
	expect(t, "a,b\n\"1,234\",0", opts, `rejected "1,234",0: line 2: column "a": the comma in 1,234 could mark decimals or thousands…`)
	expect(t, "a,b\n\"1,234\",0", Options{Fields: fields, Decimal: Point}, `{"a":1234,"b":0}`)
	expect(t, "a,b\n\"1,234\",1.234", Options{Fields: fields, Decimal: Comma}, `{"a":1.234,"b":1234}`)
	expect(t, "a,b\n1.234,0", opts, `{"a":1.234,"b":0}`)
	expect(t, "a;b\n1.234;0", opts, `note: column "a", as in 1.234, is read with a decimal point…`, `{"a":1.234,"b":0}`)
	expect(t, "a;b\n-1.234,5;1.200", opts, `note: column "a"…`, `note: column "b", as in 1.200, is read with a decimal comma…`,
		`{"a":-1234.5,"b":1200}`)
	expect(t, "a;b\n1.5;0\n1,5;0", opts, `{"a":1.5,"b":0}`, `rejected 1,5;0: line 3: column "a": 1,5 does not fit the column's decimal mark…`)
	expect(t, "a;k;other\n1.2.3;1,5;1,5", opts, `{"a":"1.2.3","k":"1,5","other":"1,5"}`)
}

func TestAWrongGuessOfTheMarkEndsTheFile(t *testing.T) {
	fields := Fields{Possible: []string{"a", "b"}}
	opts := Options{Fields: fields}
	const guessed, first = `note: column "a", as in 1…`, `{"a":1.234,"b":0}`
	expect(t, "a;b\n1.234;0\n2,5;0\n4.000;0", opts, guessed, first,
		`error: line 3: column "a": 2,5 shows that the decimal mark is not '.', so 1.234 above it was misread…`)
	expect(t, "a,b\n1.234,0\n\"2,5\",0", opts, first, "error: line 3…")
	expect(t, "a;b\n1,234;0\n1,234.5;0", opts, guessed, first, "error: line 3…")
	expect(t, "a;b\n1.234;0\n2,5;0", Options{Fields: fields, Decimal: Comma}, `{"a":1234,"b":0}`, `{"a":2.5,"b":0}`)

	// Once a cell has proved the guess, one that does not fit is only a bad row.
	expect(t, "a,b\n1.234,0\n2.5,0\n\"2,5\",0\n1,0", opts, first, `{"a":2.5,"b":0}`, "rejected…", `{"a":1,"b":0}`)
	expect(t, "a,b\n1.234,\"2,5\"", opts, `note: column "a", as in 1.234, is read with the decimal mark '.', but column "b" has ','…`,
		`note: column "b"…`, `{"a":1.234,"b":2.5}`)
}

func TestAnUnnamedColumnRejectsNoRow(t *testing.T) {
	expect(t, "a;version\n1,5;3.4", Options{Fields: Fields{Needed: []string{"a"}}, Decimal: Comma}, `{"a":1.5,"version":3.4}`)
}

func TestAnArrayOnTheFirstLine(t *testing.T) {
	const a, b = `{"a":1}`, `{"b":2}`
	for _, first := range []string{"[1,2]", "[]", "[" + a + "," + a + "]", "[INFO] started"} {
		for _, saved := range savings(t, first+"\n"+a+"\n"+b+"\n") {
			expect(t, saved, Options{}, first, a, b)
		}
	}
	expect(t, "[1,2]\n[3,4]", Options{}, "[1,2]", "[3,4]")
	expect(t, "[id],b\nx,2", Options{Fields: Fields{Needed: []string{"b"}}}, `{"[id]":"x","b":2}`)
	expect(t, "[]\n["+a+"]\n["+b+"]", Options{}, a, b)
	expect(t, "["+a+"]\n200 OK", Options{}, a, "200 OK")
	expect(t, "["+a+",\n"+b+"]", Options{}, a, b)
}

func TestBrokenRowsStopNothing(t *testing.T) {
	good := `{"a":"x","b":1}`
	for row, want := range map[string]string{
		"x":          "rejected x: line 2: the row has fewer cells than the header's 2",
		"x,1,5":      "rejected x,1,5: line 2: the row has more cells than the header's 2…",
		"\"x,1":      "rejected \"x,1: line 2: a quoted cell is not closed…",
		"\"x\"y,1":   "rejected \"x\"y,1: line 2: a quoted cell is not closed, or text follows…",
		"caf\xe9,1":  "rejected caf\xe9,1: line 2: column \"a\" is not UTF-8…",
		"5\" nail,1": `{"a":"5\" nail","b":1}`,
	} {
		expect(t, "a,b\n"+row+"\nx,1\n", Options{}, want, good)
		expect(t, "a,b\n"+row+"\nx,1\n\"x\",1\n", Options{}, want, good, good)
	}
}

func TestRowsAgreeWithEncodingCSV(t *testing.T) {
	cell := rapid.StringOfN(rapid.RuneFrom([]rune("01.-+eE,;\"\\\n\t é\x01")), 0, 6, -1).
		Filter(func(s string) bool { return s == strings.TrimSpace(s) })
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 8).Draw(t, "rows")
		var buf bytes.Buffer
		w := csv.NewWriter(&buf)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(separators)).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		_ = w.Write([]string{"id", "a", "b"})
		for _, row := range rows {
			_ = w.Write([]string{"x", row[0], row[1]})
		}
		w.Flush()
		got := transcribe(&buf, Options{Fields: Fields{Needed: []string{"id"}}})
		got = slices.DeleteFunc(got, func(line string) bool { return strings.HasPrefix(line, "note: ") })
		if len(got) != len(rows) {
			t.Fatalf("got %q", got)
		}
		for i, row := range rows {
			var object map[string]any
			dec := json.NewDecoder(strings.NewReader(got[i]))
			dec.UseNumber()
			if err := dec.Decode(&object); err != nil || fmt.Sprint(object["a"]) != row[0] || fmt.Sprint(object["b"]) != row[1] {
				t.Fatalf("row %q gave %s (%v)", row, got[i], err)
			}
		}
	})
}

func TestLimitsAtTheirBoundaries(t *testing.T) {
	object := func(size int) string { return `{"a":"` + strings.Repeat("x", size-8) + `"}` }
	fits, over := object(limit.RecordBytes), object(limit.RecordBytes+1)
	tooLarge := `rejected ` + over[:30] + ": the record is larger than 8 MiB…"
	expect(t, "{}\r\n"+fits+"\r\n"+over+"\r\n{}", Options{}, "{}", fits, tooLarge, "{}")
	expect(t, "["+fits+","+over+",{}]", Options{}, fits, tooLarge, "{}")
	a := Options{Fields: Fields{Needed: []string{"a"}}}
	expect(t, "a\n"+fits[6:len(fits)-2]+"\n"+over[6:len(over)-2]+"\n1", a, fits, tooLarge, `{"a":1}`)

	expect(t, "a\n\"x"+strings.Repeat("\n", limit.RowLines-1)+"\"", a, `{"a":"x\u000a…`)
	expect(t, "a\n\"x"+strings.Repeat("\n", limit.RowLines)+"\"", a, `rejected "x: line 2: a quoted cell is not closed within 1000 lines…`,
		`rejected "…`)
	expect(t, strings.Repeat("title\n", limit.HeaderSearchLines-1)+"a\n1", a, "note: skipped 49 line(s)…", `{"a":1}`)
	expect(t, strings.Repeat("title\n", limit.HeaderSearchLines)+"a\n1", a, "error: read as CSV, the file has no header…")
	wide := "a" + strings.Repeat(",x", limit.Columns-1) + "\n1" + strings.Repeat(",", limit.Columns-1)
	expect(t, wide, a, `{"a":1,"x":""…`)
	expect(t, "y,"+wide, a, "error: the CSV header has more than 16384 columns…")
}

type repeating struct {
	text string
	at   int
}

func (r *repeating) Read(p []byte) (n int, err error) {
	for n < len(p) {
		copied := copy(p[n:], r.text[r.at:])
		n, r.at = n+copied, (r.at+copied)%len(r.text)
	}
	return n, nil
}

func TestAnEndlessLineTakesBoundedMemory(t *testing.T) {
	in := newLines(io.MultiReader(io.LimitReader(&repeating{text: strings.Repeat("x", 4096)}, 10*limit.RecordBytes),
		strings.NewReader("\n{}")))
	var first, second Record
	if err := errors.Join(in.record(&first), in.record(&second)); err != nil || first.Fault == "" || string(second.Payload) != "{}" {
		t.Fatalf("got %q, %q, %v", first.Fault, second.Payload, err)
	}
	if cap(in.buf) > 2*limit.RecordBytes {
		t.Errorf("the buffer grew to %d bytes", cap(in.buf))
	}
}

var endless = map[string]struct{ start, record string }{
	"ndjson": {"", `{"id":17,"shop_id":"sensor-0137","at":1699999998835,"amount":8.67,"site":"seoul-2","status":"ok"}` + "\n"},
	"json":   {"[", `{"id":17,"shop_id":"sensor-0137","at":1699999998835,"amount":8.67,"site":"seoul-2","status":"ok"},`},
	"csv":    {"id,shop_id,at,amount,site,status\n", "17,sensor-0137,1699999998835,8.67,\"seoul-2\",ok\n"},
}

func readEndless(t testing.TB, format string) (next func()) {
	r, err := NewReader(io.MultiReader(strings.NewReader(endless[format].start), &repeating{text: endless[format].record}),
		Options{Fields: orderFields})
	if err != nil {
		t.Fatal(err)
	}
	return func() {
		if record, err := r.Next(); err != nil || record.Fault != "" {
			t.Fatal(record, err)
		}
	}
}

func TestNoAllocationPerRecord(t *testing.T) {
	for format := range endless {
		if n := testing.AllocsPerRun(10_000, readEndless(t, format)); n > 0 {
			t.Errorf("%s: %v allocations a record", format, n)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for format := range endless {
		b.Run(format, func(b *testing.B) {
			next := readEndless(b, format)
			for b.Loop() {
				next()
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"title\nat;shop_id;amount\r\n1;\"a\"\"\n\";1.234,5\n", "[{\"a\":\"\\\"\"},\n{\n{]", "{}\r{}\r",
		"at,\"shop\nid\",amount\n1,a,(1 250.5)\nsep=;\namount;at\n-$1,5;2at;amount\n", "{\"a\":[{},\n{}\n]}",
		`{"wasmark_capture":1,"arrival":"2026-01-01T00:00:00Z"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		opts := Options{Fields: orderFields}
		whole := transcribe(strings.NewReader(text), opts)
		if diff := cmp.Diff(whole, transcribe(iotest.OneByteReader(strings.NewReader(text)), opts)); diff != "" {
			t.Fatalf("the size of a read changed the records: %s", diff)
		}
		opts.Format = CSV
		for _, line := range transcribe(strings.NewReader(text), opts) {
			if line[0] == '{' && !json.Valid([]byte(line)) {
				t.Fatalf("a row became %s", line)
			}
		}
	})
}

func TestWideTextWithoutAMarkIsRefusedWhateverTheFileIsCalled(t *testing.T) {
	for _, opts := range []Options{{Name: "a.ndjson"}, {Name: "a.json"}, {Format: CSV}} {
		if _, err := NewReader(strings.NewReader("{\x00}\x00\n\x00"), opts); !errors.Is(err, errNotText) {
			t.Errorf("with %+v, the error is %v", opts, err)
		}
	}
}
