package records

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	firstFile  = "at,shop_id,amount\n1,a,10\n"
	firstOrder = `{"at":1,"shop_id":"a","amount":10}`
)

func TestAnotherHeaderIsFollowed(t *testing.T) {
	const followed = "note: line 3 is another header, so the rows below it are read with its columns…"
	swapped := `{"amount":20,"shop_id":"b","at":2}`
	for second, want := range map[string][]string{
		"amount,shop_id,at\n20,b,2\n":              {followed, swapped},
		"\ufeffAmount,Shop ID,AT\r\n20,b,2\r\n":    {followed, swapped},
		"amount;shop_id;at\n20;b;2\n":              {followed, swapped},
		"amount\tshop_id\tat\n20\tb\t2\n":          {followed, swapped},
		"\"amount\";\"shop\nid\";\"at\"\n20;b;2\n": {followed, swapped},
		"sep=^\namount^shop_id^at\n20^b^2\n":       {"note: line 4 is another header…", swapped},
		"\nApril\n\namount,shop_id,at\n20,b,2\n":   {"rejected April: line 4: the row has fewer…", "note: line 6 is another…", swapped},
		"at,2026,shop_id,amount\n2,7,b,20\n":       {followed, `{"at":2,"2026":7,"shop_id":"b","amount":20}`},
		"amount,at\n20,2\n": {
			followed, `note: the pipeline reads "shop_id", but the CSV header on line 3…`, `{"amount":20,"at":2}`,
		},
		"at,price,shop_id\n2,20,b\n":                   {followed, `note: the pipeline reads "amount"…`, `{"at":2,"price":20,"shop_id":"b"}`},
		"at,amount,Amount \n2,20,30\n":                 {followed, `note: the pipeline reads "shop_id"…`, `{"at":2,"amount":20,"Amount":30}`},
		"at,AMOUNT,Amount\n2,20,30\n":                  {followed, `error: line 3: the CSV header has two columns that stand for "amount"…`},
		"amount,shop_id,at\n20,b,2\n" + firstFile:      {followed, swapped, "note: line 5 is another header…", firstOrder},
		"amount,shop_id,at\namount,shop_id,at\n20,b,2": {followed, swapped},
	} {
		expect(t, firstFile+second, Options{Fields: orderFields}, append([]string{firstOrder}, want...)...)
	}
	for _, saved := range savings(t, firstFile+"amount,shop_id,at\n20,b,2\n") {
		expect(t, saved, Options{}, firstOrder, "note: line …", swapped)
	}
}

func TestTheDecimalMarkOfAJoinedFile(t *testing.T) {
	opts := Options{Fields: Fields{Needed: []string{"at", "v"}}}
	expect(t, "at,v\n1,2.5\nat;v\n2;2,5\n", opts, `{"at":1,"v":2.5}`, "note: line 3…", `note: column "v"…`, `{"at":2,"v":2.5}`)
	expect(t, "at;v\n1;2,5\nv;at\n1.200;2\n", opts, `note: column "v"…`, `{"at":1,"v":2.5}`, "note: line 3…", `{"v":1200,"at":2}`)
}

func TestARowWithNamesInItIsNoHeader(t *testing.T) {
	expect(t, "at,a,b,c\n1,2,3,4\n2,a,b,c\n", Options{Fields: Fields{Needed: []string{"at", "a"}}},
		`{"at":1,"a":2,"b":3,"c":4}`, `{"at":2,"a":"a","b":"b","c":"c"}`)
	expect(t, "name,city\nAnn,Oslo\nName,Rome\n", Options{}, `{"name":"Ann","city":"Oslo"}`, `{"name":"Name","city":"Rome"}`)
	expect(t, firstFile+"Amount\n1,a,10\n", Options{Fields: orderFields}, firstOrder, "rejected Amount: line 3…", firstOrder)
}

func TestAHeaderOnTheLineOfARow(t *testing.T) {
	cut := strings.TrimSuffix(firstFile, "\n")
	for _, header := range []string{"amount,shop_id,at", `"amount","shop_id","at"`, "\ufeffday,amount,at"} {
		expect(t, cut+header+"\n20,b,2\n", Options{Fields: orderFields}, "error: line 2 has a row and then another header…")
	}
	expect(t, cut+firstFile, Options{Fields: orderFields}, "rejected 1,a,10at,shop_id,amount: line 2: the row has more cells…", firstOrder)
}

func TestLineBreaksInTheHeader(t *testing.T) {
	opts := Options{Fields: orderFields}
	for _, saved := range savings(t, "at,\"Shop\nID\",amount\n1,a,10\n") {
		expect(t, saved, opts, firstOrder)
	}
	const header = "\"Unit\n\nprice, net\";at;shop_id;amount\n"
	const order = `{"Unit\u000a\u000aprice, net":5,"at":1,"shop_id":"a","amount":10}`
	expect(t, header+"5;1;a;10\n"+header+"5;1;a;10\n5;1\n", opts, order, order, "rejected 5;1: line 9…")
	expect(t, header+"5;1;a;10\n", Options{}, order)
	expect(t, "\"Orders\nof March\"\n"+firstFile, opts, "note: skipped 1 line(s)…", firstOrder)

	// A stray quote in a title or in the header takes in no row.
	expect(t, "\"Orders\n"+firstFile, opts, "note: skipped 1 line(s)…", firstOrder)
	expect(t, "at,shop_id,\"amount\n1,a,10\n", opts, firstOrder)
	expect(t, "at,amount,\"shop_id\n1,10,a\n2,20,b\"\n", opts, `{"at":1,"amount":10,"shop_id":"a"}`, `{"at":2,"amount":20,"shop_id":"b\""}`)
}

func TestTwoStrayQuotesSwallowNoRows(t *testing.T) {
	opts := Options{Fields: orderFields}
	const stray = "line 2: a quoted cell is not closed until line 4, which looks like a row of its own…"
	expect(t, "at,shop_id,amount\n0,\"x,5.5\n1,a,10\n20,6\",7\n", opts, `rejected 0,"x,5.5: `+stray, firstOrder,
		`{"at":20,"shop_id":"6\"","amount":7}`)
	expect(t, "at,shop_id,amount\n0,\",5\n1,a,10\n2,\",7\n", opts, `rejected 0,",5: `+stray, firstOrder, `rejected 2,",7: line 4…`)

	expect(t, "at,shop_id,amount\n1,\"High St, 5\nLeeds, UK\",10\n", opts, `{"at":1,"shop_id":"High St, 5\u000aLeeds, UK","amount":10}`)
	expect(t, "at,note\n10:05,\"sold\n5 pears, 3 figs\"\n", Options{}, `{"at":"10:05","note":"sold\u000a5 pears, 3 figs"}`)
}

func TestRowsThatMayNotBeRecordsGetAWarning(t *testing.T) {
	for rest, want := range map[string][]string{
		"1,Grand Total:,10\n": {`note: line 3 has the cell "Grand Total:"…`, `{"at":1,"shop_id":"Grand Total:","amount":10}`},
		"Zeit,Betrag,Laden\n": {"note: line 3 has only words, like a header…", `{"at":"Zeit"…`},
		"2,5,7,\n":            {"note: line 3 has more cells than the header and other rows…", `{"at":2,"shop_id":5,"amount":7}`},
		"2,,\n" + firstFile:   {`{"at":2…`, "note: line 3 has only one cell and stands above a header…", firstOrder},
		"2,1.23457E+11,1.5E+05\n": {
			`note: line 3: column "shop_id" has "1.23457E+11", which a spreadsheet may have rounded…`,
			`{"at":2,"shop_id":1.23457E+11,"amount":1.5E+05}`,
		},
	} {
		expect(t, firstFile+rest, Options{Fields: orderFields}, append([]string{firstOrder}, want...)...)
	}
	expect(t, "at,shop_id,amount\n1,a,10,\n1,a,10,\n", Options{Fields: orderFields}, firstOrder, firstOrder)

	notes := 0
	for _, line := range transcribe(strings.NewReader(firstFile+strings.Repeat("1,total,10\n", 10)), Options{}) {
		if strings.HasPrefix(line, "note: ") {
			notes++
		}
	}
	if notes != warningsOfAKind {
		t.Errorf("ten totals gave %d warnings", notes)
	}
}

func TestJoinedFilesGiveWhatEachGivesAlone(t *testing.T) {
	cellsOf := map[string][]string{
		"at": {"1772359205", "2026-03-01 10:00:05", "Mar  1 10:00:05"}, "shop_id": {"007", "amount", "a;b|c", "x\ny"},
		"amount": {"", "NA", "-3", "2.5"}, "2026": {"1", "note"}, "note": {"", "at", `5" nail`},
	}
	read := func(text string) []string {
		got := transcribe(strings.NewReader(text), Options{Fields: orderFields})
		return slices.DeleteFunc(got, func(line string) bool { return strings.HasPrefix(line, "note: ") })
	}
	rapid.Check(t, func(t *rapid.T) {
		var joined string
		var want []string
		for range rapid.IntRange(2, 4).Draw(t, "files") {
			names := []string{"at", "shop_id", "amount", "note", "2026"}[:rapid.IntRange(3, 5).Draw(t, "columns")]
			names = rapid.Permutation(names).Draw(t, "order")
			var file strings.Builder
			file.WriteString(rapid.SampledFrom([]string{"", byteOrderMark}).Draw(t, "start"))
			w := csv.NewWriter(&file)
			w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(separators)).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
			_ = w.Write(names)
			rows := rapid.IntRange(0, 3).Draw(t, "rows")
			for range rows {
				var row []string
				for _, name := range names {
					row = append(row, rapid.SampledFrom(cellsOf[name]).Draw(t, name))
				}
				_ = w.Write(row)
			}
			w.Flush()
			alone := read(file.String())
			if len(alone) != rows {
				t.Fatalf("%q gave %q", file.String(), alone)
			}
			joined, want = joined+file.String(), append(want, alone...)
		}
		if got := read(joined); !slices.Equal(got, want) {
			t.Fatalf("%q\n got %q\nwant %q", joined, got, want)
		}
	})
}
