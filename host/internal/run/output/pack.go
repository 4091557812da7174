package output

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// packRoom is the most that the header Packed takes.
const packRoom = len(Packed + ": 10000\r\n")

// Pack adds a result to a message as one more line, and reports whether it fits. [MarkPacked] must follow the last.
func (e *Encoder) Pack(into *jetstream.Message, result []byte) bool {
	fits := e.Fits(into, len("\n")+len(result)+packRoom)
	if fits {
		into.Data = append(append(into.Data, '\n'), result...)
	}
	return fits
}

// MarkPacked notes in a message how many results it holds, if there is more than one.
func MarkPacked(m *jetstream.Message, results int) {
	if results > 1 {
		m.Header = append(slices.Clip(m.Header), jetstream.Field{Name: Packed, Value: strconv.Itoa(results)})
	}
}

// IsPacked reports whether a message holds several results.
func IsPacked(m *jetstream.Message) bool { return m.Header.Get(Packed) != "" }

// Unpack yields the message that each result of m would have been without sink.pack. If m is not packed, that is m itself.
// A message is valid until the next one, but its header and its data may be kept.
func Unpack(m *jetstream.Message) iter.Seq[*jetstream.Message] {
	return func(yield func(*jetstream.Message) bool) {
		if !IsPacked(m) {
			yield(m)
			return
		}
		one, end := *m, []byte(nil)
		for line := range bytes.SplitSeq(m.Data, []byte("\n")) {
			if own := endOf(line); end == nil || !bytes.Equal(own, end) {
				end, one.Header = own, headerOfLine(m.Header, own)
			}
			one.Data = line
			if !yield(&one) {
				return
			}
		}
	}
}

// endOf returns the end of a result's window as it is written. Only the pipeline's name, the key and the start come before it. None of
// those can hold the text that it looks for, because a quote in a JSON string is escaped.
func endOf(result []byte) []byte {
	_, rest, _ := bytes.Cut(result, []byte(`,"end":"`))
	end, _, _ := bytes.Cut(rest, []byte(`"`))
	return end
}

// headerOfLine leaves the time of a line that has no end as that of the whole message.
func headerOfLine(packed jetstream.Header, end []byte) (h jetstream.Header) {
	t, err := time.Parse(time.RFC3339Nano, string(end))
	for _, f := range packed {
		if f.Name == Time && err == nil {
			f.Value = humanize.UnixNano(t.UnixNano() - 1)
		}
		if f.Name != Packed {
			h = append(h, f)
		}
	}
	return h
}
