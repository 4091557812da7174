package runner

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
)

// listPlugin reads "KEY PARTITION MILLISECONDS ID", and gives the ids in each
// window in the order it got them, so that any slip shows in a result. Like a
// plugin before and after its fix, it takes records that start with "!" only if mended.
type listPlugin struct{ mended bool }

func (listPlugin) Close() {}

func (listPlugin) NewTraps() uint64 { return 0 }
func (listPlugin) Fetching() func() { return func() {} }

// Committing splits long commits, as the scheduler may.
func (listPlugin) Committing(outputs int) (int, func()) { return min(outputs, 7), func() {} }

func (listPlugin) Fingerprint() string { return "list" }

func (p listPlugin) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	for item, rest, ok := abi.Next(request); ok; item, rest, ok = abi.Next(rest) {
		var r abi.Reply
		switch op { //nolint:exhaustive // the runner calls no other
		case abi.OpExtract:
			var record abi.Record
			record.Decode(item)
			r = p.extract(string(record.Payload))
		case abi.OpAdd:
			var g abi.Group
			g.Decode(item)
			r.Body = bytes.Clone(g.Accumulator)
			for frame, rest, ok := abi.Next(g.Values); ok; frame, rest, ok = abi.Next(rest) {
				var v abi.Value
				v.Decode(frame)
				r.Body = append(append(r.Body, v.Bytes...), ' ')
			}
		case abi.OpMerge:
			var m abi.Merge
			m.Decode(item)
			for frame, rest, ok := abi.Next(m.Accumulators); ok; frame, rest, ok = abi.Next(rest) {
				r.Body = append(r.Body, frame...)
			}
		case abi.OpFinish:
			var w abi.Window
			w.Decode(item)
			r.Body = fmt.Appendf(nil, "%q", w.Accumulator)
		}
		reply = r.Append(reply)
	}
	return reply, nil
}

func (p listPlugin) extract(payload string) abi.Reply {
	if p.mended {
		payload = strings.TrimPrefix(payload, "!")
	}
	if payload[0] == '!' {
		return abi.Reply{Status: abi.StatusFailed, Body: []byte("it starts with !")}
	}
	fields := strings.Fields(payload)
	ms, _ := strconv.Atoi(fields[2])
	event := abi.Output{
		Time: simEpoch.Add(time.Duration(ms) * time.Millisecond).UnixNano(),
		Key:  []byte(fields[0]), Partition: []byte(fields[1]), Value: []byte(fields[3]),
	}
	return abi.Reply{Body: event.Append(nil)}
}
