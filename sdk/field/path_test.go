package field

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestPaths(t *testing.T) {
	const doc = `{"a":[1,[2,{"b":3}]],"l":{"x.y":4,"q` + "`" + `":5,"z[0]":6},"t[0]":7,"t":[8],"0":9,"":[10]}`
	want := map[string]string{
		"a[0]": "1", "a[1][1].b": "3", "a[2]": "", "a.0": "", "l[0]": "", "a[-1]": "", "a[0": "", "l.`x.y`": "4", "l.x.y": "", "l.`x.y": "",
		"`l`.`q```": "5", "l.q`": "5", "l.z[0]": "6", "t[0]": "7", "`t`[0]": "8", "`0`": "9", "0": "9", "[0]": "10",
	}
	// One reader has paths that end at the same value. The others can each learn the layout.
	all := new(Reader)
	for path := range want {
		all.Field(path)
	}
	for path, json := range want {
		for _, r := range []*Reader{all, new(Reader)} {
			v := r.Field(path)
			for range 3 {
				if err := r.Read([]byte(doc)); err != nil || string(v.JSON()) != json {
					t.Errorf("%s: got %s, %v, want %s", path, v.JSON(), err, json)
				}
			}
			if err := r.Read([]byte(`{"a":[]}`)); err != nil || v.Kind() != Missing {
				t.Errorf("%s is left over: %v", path, err)
			}
		}
	}
	r, values := readerOf("m[1].p")
	if err := r.Read([]byte(`{"M":[0,{"P ":1}]}`)); err != nil || values[0].Lookalike() != "M[1].P " {
		t.Errorf("got %q, %v", values[0].Lookalike(), err)
	}
}

func TestSplit(t *testing.T) {
	for text, want := range map[string]string{
		` [ 1 , {"a":[2]},[3] ] `: `1|{"a":[2]}|[3]|<nil>`,
		"{}\n{}[4][ ] 5":          "{}|{}|4|5|<nil>",
		`[1,]`:                    `1|not valid JSON: unexpected "]" at byte 4`,
		`[1 2]`:                   `1|not valid JSON: unexpected "2" at byte 4`,
		`{},{}`:                   `{}|not valid JSON: unexpected "," at byte 3`,
		`["stop",2]`:              "stopped",
		" ":                       "not valid JSON: the record is empty",
		`{'a':None}`:              `not valid JSON: unexpected "'" at byte 2: write strings in double quotes`,
		`[-Infinity]`:             "not valid JSON: Infinity at byte 3 is not JSON: " + allowNaN,
		"\x28\xb5\x2f\xfd":        "not valid JSON: it is compressed with zstd" + uncompress,
	} {
		var got strings.Builder
		err := Split([]byte(text), func(value []byte) error {
			if string(value) == `"stop"` {
				return errors.New("stopped")
			}
			got.WriteString(string(value) + "|")
			return nil
		})
		fmt.Fprint(&got, err)
		if got.String() != want {
			t.Errorf("%q: got %s, want %s", text, &got, want)
		}
	}
}

func TestAReaderSplitsAsTheParserDoes(t *testing.T) {
	const object = `{"a":1,"b":"x"}`
	deep := `{"a":1,"b":` + strings.Repeat("[", MaxDepth-1) + strings.Repeat("]", MaxDepth-1) + "}"
	var r Reader
	a, readInOnePass := r.Field("a"), 0
	for _, text := range []string{
		object, object + "\n" + `{"a":22,"b":""}` + "\r\n", "[" + object + `,{"b":"y"},` + object + "]", object + object + "}",
		object + `{"a":1,"b":"x"`, object + `{"a":01,"b":"x"}`, "[" + object + object + "]", deep, deep, "[" + deep + "]",
	} {
		var got, want strings.Builder
		fmt.Fprint(&got, r.Split([]byte(text), func(value []byte, isRead bool) (err error) {
			if isRead {
				readInOnePass++
			} else {
				err = r.Read(value)
			}
			fmt.Fprintf(&got, "%s has %s|", value, a.JSON())
			return err
		}))
		fmt.Fprint(&want, Split([]byte(text), func(value []byte) error {
			var fresh Reader
			a := fresh.Field("a")
			err := fresh.Read(value)
			fmt.Fprintf(&want, "%s has %s|", value, a.JSON())
			return err
		}))
		if got.String() != want.String() {
			t.Errorf("%q: got %s, want %s", text, &got, &want)
		}
	}
	if readInOnePass != 9 {
		t.Errorf("%d objects were read in one pass, want 9", readInOnePass)
	}
}
