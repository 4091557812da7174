package sdk

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func codecFor[T any](t *testing.T) *codec {
	t.Helper()
	c, err := newCodec(reflect.TypeFor[T]())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// roundTrip stores a value and reads it back. The copy must give the same bytes.
func roundTrip[T any](t *testing.T, value *T) (back *T, stored []byte) {
	t.Helper()
	c := codecFor[T](t)
	stored, err := c.store(nil, value)
	if err != nil {
		t.Fatal(err)
	}
	back = new(T)
	if err := c.load(stored, back); err != nil {
		t.Fatal(err)
	}
	if again, err := c.store(nil, back); err != nil || !bytes.Equal(again, stored) {
		t.Errorf("stored as %.100x, and after reading as %.100x, %v", stored, again, err)
	}
	return back, stored
}

type counter struct{ n int }

type indexed struct {
	byName map[string]*counter
	order  []*counter
}

func indexOf(count int) *indexed {
	x := &indexed{byName: map[string]*counter{}}
	for i := range count {
		x.order = append(x.order, &counter{i % 2})
		x.byName[fmt.Sprint(i)] = x.order[i]
	}
	return x
}

func TestSharedPointersStayShared(t *testing.T) {
	for _, count := range []int{1, shortList, 10_000} {
		back, _ := roundTrip(t, indexOf(count))
		distinct := map[*counter]bool{}
		for i, c := range back.order {
			distinct[c] = true
			if back.byName[fmt.Sprint(i)] != c || c.n != i%2 {
				t.Fatalf("entry %d of %d is not shared, or holds %d", i, count, c.n)
			}
		}
		if len(distinct) != count {
			t.Errorf("%d values came back as %d", count, len(distinct))
		}
	}
}

func TestSharedMapsSlicesAndKeysStayShared(t *testing.T) {
	type all struct {
		maps   [2]map[string]int
		slices [2][]int
		key    *counter
		set    map[*counter]bool
	}
	m, s, key := map[string]int{}, []int{0}, &counter{1}
	back, _ := roundTrip(t, &all{[2]map[string]int{m, m}, [2][]int{s, s}, key, map[*counter]bool{key: true, {2}: false}})
	back.maps[0]["a"], back.slices[0][0] = 1, 1
	if back.maps[1]["a"] != 1 || back.slices[1][0] != 1 || !back.set[back.key] {
		t.Errorf("got %+v", back)
	}
}

func TestCyclesAreKept(t *testing.T) {
	type ring struct{ next, previous *ring }
	first := &ring{}
	first.next = &ring{next: first, previous: first}
	first.previous = first.next
	back, _ := roundTrip(t, first)
	if second := back.next; second == back || back.previous != second || second.next != back || second.previous != back {
		t.Errorf("got %p: %+v and %+v", back, back, second)
	}
}

func TestOverlapIsRefusedByName(t *testing.T) {
	type parts struct {
		Total     counter
		All, Best []counter
		Last      *counter
	}
	list := make([]counter, 3)
	own := &parts{}
	own.Last = &own.Total
	for want, value := range map[string]*parts{
		"the slice acc.All and the pointer acc.Last": {All: list, Last: &list[2]},
		"the slice acc.All and the slice acc.Best":   {All: list, Best: list[:1]},
		"the accumulator and the pointer acc.Last":   own,
	} {
		if _, err := codecFor[parts](t).store(nil, value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	roundTrip(t, &parts{All: list[:2], Best: list[2:]}) // neighbours do not overlap
}

func TestStoredLinks(t *testing.T) {
	// Checkpoints hold these, so later releases must give the same.
	const value, links = "020130010002" + "00", "010402"
	_, stored := roundTrip(t, indexOf(1))
	if hex.EncodeToString(stored) != value+links {
		t.Errorf("the stored format changed: %x", stored)
	}
	for fault, damaged := range map[string]string{
		"a later version":       "020402",
		"no link":               "01",
		"half a link":           "0104",
		"a link to itself":      "010404",
		"a link to other types": "010401",
		"a link from no nil":    "010201",
		"a link too many":       links + "0502",
	} {
		stored, _ := hex.DecodeString(value + damaged)
		if err := codecFor[indexed](t).load(stored, new(indexed)); err == nil {
			t.Errorf("%s was taken", fault)
		}
	}
}

func TestALargeMapIsStoredInTheOrderOfItsBytes(t *testing.T) {
	set := map[string]bool{}
	var entries []string
	for i := range 3 * chunkBytes / 8 {
		key := fmt.Sprint("key", i)
		set[key] = true
		entries = append(entries, string(rune(len(key)))+key+"\x01")
	}
	slices.Sort(entries)
	if _, stored := roundTrip(t, &set); !strings.HasSuffix(string(stored), strings.Join(entries, "")) {
		t.Error("the entries are in another order")
	}
}
