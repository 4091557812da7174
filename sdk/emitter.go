package sdk

import "github.com/wasmark/wasmark/abi"

// Emitter takes what one record turns into. A record that gives no event is skipped.
type Emitter[V any] struct {
	// Partition goes with whatever is emitted next, and is empty at the start
	// of each record. The host uses it under partition_by: plugin.
	Partition string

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
	e.dst = out.Append(e.dst)
}
