package sdk

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

// Emitter takes what one record turns into. A record that gives no event is skipped.
type Emitter[V any] struct {
	// Partition goes with whatever is emitted next, and is empty at the start
	// of each record. The host uses it under partition_by: plugin.
	Partition string
	// ID goes with the next event only. With dedupe, the host drops an event that repeats the key and the id of an
	// earlier one. An event without an id is never a duplicate. Say in [Setup] that the plugin gives ids.
	ID string

	lookups raw.Lookups
	codec   *codec
	value   V // reflection needs an address, and an argument's would allocate
	scratch []byte
	seen    []reference // kept for its capacity
	dst     []byte
	err     error
}

// Event emits an event. Its time is in nanoseconds since 1970.
func (e *Emitter[V]) Event(time int64, key string, value V) {
	e.value = value
	w := writer{bytes: append(e.scratch[:0], key...), seen: references{list: e.seen[:0]}}
	// Parts that overlap are copied and not refused, as they are in an accumulator:
	// a value is stored exactly once, so the outcome is always the same.
	e.codec.writeWithLinks(&w, &e.value)
	e.seen = w.seen.list
	if w.err != nil {
		e.err = w.err
	}
	e.emit(abi.KindEvent, time, w.bytes, len(key))
}

// Lookup returns the JSON of a row in one of the pipeline's tables, or nil if there is no such row. It is valid only during Extract.
//
// The host hands over rows on request, so Extract may first be called with nil for a row that exists. What it emits or returns then
// is ignored, and it is called again. A row that is not JSON rejects the record.
func (e *Emitter[V]) Lookup(table, key string) []byte { return e.lookups.Find(table, []byte(key)) }

// Time moves the watermark as an event would, and joins no window. Emit it for
// a record that is filtered out, so that such traffic does not stall time.
func (e *Emitter[V]) Time(time int64) { e.emit(abi.KindTime, time, e.scratch[:0], 0) }

// Watermark promises that no earlier event will follow in this partition.
func (e *Emitter[V]) Watermark(time int64) { e.emit(abi.KindWatermark, time, e.scratch[:0], 0) }

// Warn has the host log a message, once for all warnings of the same name.
func (e *Emitter[V]) Warn(name, message string) {
	e.emit(abi.KindWarning, 0, append(append(e.scratch[:0], name...), message...), len(name))
}

func (e *Emitter[V]) emit(kind abi.Kind, time int64, keyAndValue []byte, keySize int) {
	size := len(keyAndValue)
	e.scratch = append(keyAndValue, e.Partition...) //nolint:gocritic // keyAndValue is the scratch buffer
	out := abi.Output{Kind: kind, Time: time, Key: e.scratch[:keySize], Value: e.scratch[keySize:size], Partition: e.scratch[size:]}
	if kind == abi.KindEvent && e.ID != "" {
		out.ID, e.ID = []byte(e.ID), ""
	}
	e.dst = out.Append(e.dst)
}
