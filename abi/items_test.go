package abi

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
)

type item interface {
	Append(dst []byte) []byte
	Decode(b []byte) bool
}

func emptyItems() map[string]item {
	items := map[string]item{}
	for _, it := range []item{
		&Reply{}, &Description{}, &Config{}, &Configured{}, &Record{}, &Header{},
		&Output{}, &Group{}, &Value{}, &Merge{}, &Window{}, &Migration{}, &Field{}, &Warning{}, &Hold{}, &Lookup{}, &Row{},
	} {
		items[reflect.TypeOf(it).Elem().Name()] = it
	}
	return items
}

// fieldsOf spells an item as the vectors do, where its booleans are the bits of flags.
func fieldsOf(it item) map[string]string {
	spelled, flags, bit := map[string]string{}, 0, 1
	for f, v := range reflect.ValueOf(it).Elem().Fields() {
		switch name := strings.ToLower(f.Name); v.Kind() {
		case reflect.Bool:
			flags, bit = flags+bit*int(flag(v.Bool())), bit*2
			spelled["flags"] = fmt.Sprint(flags)
		case reflect.Slice:
			spelled[name] = hex.EncodeToString(v.Bytes())
		default:
			spelled[name] = fmt.Sprintf("%d", v.Interface())
		}
	}
	return spelled
}

type vector struct {
	Type, Frame, Extended string
	Fields                map[string]string
	Truncated             []string
}

func readVectors(t *testing.T, path string) (vectors []vector) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &vectors) != nil {
		t.Fatalf("unreadable vectors in %s: %v", path, err)
	}
	return vectors
}

func TestVectors(t *testing.T) {
	untested := emptyItems()
	for _, v := range append(readVectors(t, "testdata/items.json"), readVectors(t, "testdata/items_optional.json")...) {
		delete(untested, v.Type)
		it := emptyItems()[v.Type]
		want := fieldsOf(it) // a field that the vector leaves out is zero or empty
		maps.Copy(want, v.Fields)
		decode := func(spelled string) bool {
			list, _ := hex.DecodeString(spelled)
			frame, rest, ok := Next(list)
			return ok && len(rest) == 0 && it.Decode(frame)
		}
		for _, frame := range []string{v.Frame, v.Extended} {
			if !decode(frame) || !maps.Equal(fieldsOf(it), want) {
				t.Errorf("%s %s: got %v, want %v", v.Type, frame, fieldsOf(it), want)
			}
			if got := hex.EncodeToString(it.Append([]byte{0xee})); got != "ee"+v.Frame {
				t.Errorf("%s: encoded as %s, want ee%s", v.Type, got, v.Frame)
			}
		}
		for _, frame := range v.Truncated {
			if decode(frame) {
				t.Errorf("%s %s: was not refused", v.Type, frame)
			}
		}
	}
	if len(untested) > 0 {
		t.Errorf("no vector for %v", untested)
	}
}

func FuzzDecode(f *testing.F) {
	for size := range 40 {
		f.Add(make([]byte, size))
		f.Add(append(make([]byte, size), bytes.Repeat([]byte{0xff}, 20)...))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		for name, it := range emptyItems() {
			if !it.Decode(frame) {
				continue
			}
			again, _, _ := Next(it.Append(nil))
			if other := emptyItems()[name]; len(again) > len(frame) || !other.Decode(again) || !maps.Equal(fieldsOf(it), fieldsOf(other)) {
				t.Errorf("%s %x does not survive a round trip", name, frame)
			}
		}
	})
}
