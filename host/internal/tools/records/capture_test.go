package records

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Users keep captures, so every later version must read this one.
func TestCaptureVersion1(t *testing.T) {
	stored, err := os.ReadFile("testdata/capture-v1.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	var headers []byte
	for _, h := range [][2]string{{"A", "1"}, {"A", "2"}, {"b", "<x>"}} {
		headers = (&abi.Header{Name: []byte(h[0]), Value: []byte(h[1])}).Append(headers)
	}
	r, err := NewReader(bytes.NewReader(stored), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var written bytes.Buffer
	w := NewCaptureWriter(&written)
	for _, want := range []abi.Record{
		{HasArrival: true, Arrival: 1772359200000000001, Subject: []byte("orders.east"), Headers: headers, Payload: []byte("{\"a\":1}\n")},
		{HasArrival: true, Arrival: -1e9, Subject: []byte("orders.west"), Payload: []byte{0xff, 0, 1}},
		{HasArrival: true, Subject: []byte("orders.west")},
	} {
		got, err := r.Next()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got.Record.Record, cmpopts.EquateEmpty()); diff != "" || got.Fault != "" {
			t.Error(diff, got.Fault)
		}
		if err := w.Write(&want); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(string(stored), written.String()); diff != "" {
		t.Error(diff)
	}
}

func TestBrokenCapture(t *testing.T) {
	expect(t, `{"arrival":"2026-01-01T00:00:00Z","payload":"a","more":1,"wasmark_capture":1}
{"wasmark_capture":1,"arr
{"a":1}
{"wasmark_capture":1}
{"wasmark_capture":2,"arrival":5}`, Options{},
		"a",
		`rejected {"wasmark_capture":1,"arr: not a line of a capture…`,
		`rejected {"a":1}: not a line of a capture: it has no "wasmark_capture"`,
		`rejected {"wasmark_capture":1}: the captured message has no "arrival"…`,
		"error: record 5 is in version 2 of the capture format…")
}

func TestCaptureHoldsTheLargestPayload(t *testing.T) {
	largest := strings.Repeat("x", limit.RecordBytes)
	var capture strings.Builder
	for _, payload := range []string{largest, largest + "x"} {
		if err := NewCaptureWriter(&capture).Write(&abi.Record{Payload: []byte(payload)}); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, capture.String(), Options{}, largest, "rejected "+largest[:30]+": the record is larger than 8 MiB…")
}
