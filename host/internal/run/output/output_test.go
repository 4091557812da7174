package output

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Consumers subscribe by these tokens, so they must never change.
func TestTokens(t *testing.T) {
	for key, want := range map[string]string{
		"shop-7_Az": "shop-7_Az", "": "%", "%": "%25", "a.b": "a%2Eb", "a b": "a%20b", "*": "%2A", ">": "%3E", "\n": "%0A",
		"@[`{~": "%40%5B%60%7B%7E", "é": "%C3%A9",
		strings.Repeat("x", 128): strings.Repeat("x", 128),
		strings.Repeat("x", 129): strings.Repeat("x", 95) + "~0ec9eb33e74510bcdd1f2ea55206e82f",
	} {
		if got := Token(key); got != want {
			t.Errorf("Token(%q) = %q, want %q", key, got, want)
		}
	}
}

func TestAWatermarkMessageTellsItsReaderOfPartialWindows(t *testing.T) {
	e := NewEncoder(&spec.Pipeline{Name: "p", Shards: 3, Sink: spec.Sink{Stream: "OUT"}}, 1, 1<<20)
	e.AsShard(2, 3)
	const opening = `{"version":1,"pipeline":"p","generation":1,"shard":2,"shards":3,"watermark":"1970-01-01T00:00:10Z"`
	for body, o := range map[string]engine.Output{
		opening + `}`: {Kind: engine.WatermarkOutput, Watermark: 10e9},
		opening + `,"partial_until":"1970-01-01T00:00:30Z"}`: {
			Kind: engine.WatermarkOutput, Watermark: 10e9, PartialUntil: 30e9, HasPartialUntil: true,
		},
	} {
		m := e.Encode(&o)
		got := WatermarkOf(&m, 1)
		if !got.HasPartialUntil {
			got.PartialUntil = 0
		}
		want := engine.WatermarkMessage{
			Input: 1, Shard: 2, Shards: 3, Watermark: 10e9, PartialUntil: o.PartialUntil, HasPartialUntil: o.HasPartialUntil,
		}
		if got != want || string(m.Data) != body {
			t.Errorf("got %+v and %s, want %+v and %s", got, m.Data, want, body)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"", " a ", "a\r\nNats-Rollup: all", "100%", "%41", "\xff", "서울", strings.Repeat(".", 200)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value := Escape(text); Unescape(value) != text || strings.ContainsAny(value, "\r\n\x00") || strings.Trim(value, " \t") != value {
			t.Errorf("Escape(%q) = %q", text, value)
		}
		if token := Token(text); !server.IsValidLiteralSubject(token) || strings.ContainsAny(token, ". \t\r\n") || len(token) > tokenBytes {
			t.Errorf("Token(%q) = %q", text, token)
		}
	})
}

func TestARecordOmitsWhatDoesNotFit(t *testing.T) {
	p := &spec.Pipeline{Name: "p", Sources: []spec.Source{{Stream: "IN"}}, Rejected: spec.Rejected{Subject: "rejected"}}
	const maxSize = 2000
	for _, c := range []struct {
		header, payload int
		omitted         string
	}{{500, 500, ""}, {1000, 1000, "headers"}, {1, 1900, "headers, payload"}} {
		header := abi.Header{Name: []byte("Own"), Value: make([]byte, c.header)}
		o := engine.Output{Kind: engine.RejectedRecord, Reason: "why"}
		o.Record.Headers, o.Record.Payload = header.Append(nil), make([]byte, c.payload)
		m := NewEncoder(p, 1, maxSize).Encode(&o)
		if m.Header.Get(Omitted) != c.omitted || m.Size() > maxSize-headroom ||
			(m.Header.Get("Own") != "") != (c.omitted == "") || (len(m.Data) == c.payload) == strings.Contains(c.omitted, "payload") {
			t.Errorf("%+v gives %d bytes, %d of them data, and omits %q", c, m.Size(), len(m.Data), m.Header.Get(Omitted))
		}
	}
}
