package sdk

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"
)

type handWritten struct{ text func() string }

func (b *handWritten) AppendBinary(dst []byte) ([]byte, error) { return append(dst, b.text()...), nil }

func (b *handWritten) UnmarshalBinary(stored []byte) error {
	text := string(stored)
	b.text = func() string { return text }
	return nil
}

type stamped struct {
	time.Time
	n int
}

type tree struct {
	Flag     bool
	small    int8
	size     uint64
	ratio    float32
	name     string
	id       [2]byte
	raw      []byte
	pairs    [2][]int
	counts   map[string]int
	set      map[int]struct{}
	at       stamped
	children []*tree
}

func TestCodec(t *testing.T) {
	value := tree{
		true, -3, 300, 0.5, "é", [2]byte{1, 255}, []byte{}, [2][]int{nil, {-1}}, map[string]int{"b": 2, "a": 1, "c": 0},
		map[int]struct{}{7: {}}, stamped{time.Unix(1, 2).UTC(), 9}, []*tree{nil, {name: "leaf"}},
	}
	c, err := newCodec(reflect.TypeFor[tree]())
	if err != nil {
		t.Fatal(err)
	}
	// Checkpoints hold these, so later releases must give the same.
	const shape = "635e32d0a45c96d9"
	const want = "0105ac02000000000000e03f02c3a901ff0100020104016102016204016300020e0f010000000e7791f70100000002ff" +
		"ff120300010000000000000000000000046c656166000000000000000f01000000000000000000000000ffff0000"
	stored, err := c.store(nil, &value)
	if err != nil || c.shape != shape || hex.EncodeToString(stored) != want {
		t.Errorf("the stored format changed: %s %x %v", c.shape, stored, err)
	}
	var back tree
	for size := 1; size < len(stored); size++ {
		if c.load(stored[:size], &back) == nil {
			t.Errorf("%d of %d bytes were taken", size, len(stored))
		}
	}
	err = c.load(stored, &back)
	clear(stored)
	if err != nil || !reflect.DeepEqual(back, value) {
		t.Errorf("got %+v, %v", back, err)
	}
}

func TestOwnCodec(t *testing.T) {
	c, err := newCodec(reflect.TypeFor[[]handWritten]())
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("x", 200)
	stored, _ := c.store(make([]byte, 0, 1000), &[]handWritten{{func() string { return long }}, {func() string { return "y" }}})
	var back []handWritten
	if err := c.load(stored, &back); err != nil || back[0].text() != long || back[1].text() != "y" {
		t.Errorf("%x: %v", stored, err)
	}
	if _, err := newCodec(reflect.TypeFor[struct{ x []any }]()); err == nil || !strings.Contains(err.Error(), "field x") {
		t.Errorf("an interface: %v", err)
	}
}
