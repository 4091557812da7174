package runner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
)

// listPlugin reads "KEY PARTITION MILLISECONDS ID", and gives the ids in each
// window in the order it got them, so that any slip shows in a result. It also
// reads the results of a pipeline that has this plugin.
type listPlugin struct {
	lenient bool   // it takes records that start with "!"
	format  string // starts every accumulator, and is a part of the fingerprint
	suffix  string // ends every result
	// It crashes in this operation, if the request has the id "poison" in it.
	crashesIn  abi.Op
	crashDelay time.Duration
	// It refuses to migrate.
	refusesMigration bool
}

// pluginNamed returns the plugin that a digest stands for.
func pluginNamed(digest string) listPlugin {
	switch kind, detail, _ := strings.Cut(digest, " "); kind {
	case "lenient":
		return listPlugin{lenient: true}
	case "crashing":
		return listPlugin{crashesIn: abi.Op(detail)}
	case "crashing-slowly": // slowly enough for the sink writer to find out the broker's batch limit first
		return listPlugin{crashesIn: abi.Op(detail), crashDelay: 2 * time.Second}
	case "new-format":
		return listPlugin{format: "2:", crashesIn: abi.Op(detail), refusesMigration: detail == "refusing"}
	case "impure":
		return listPlugin{suffix: time.Now().String()}
	}
	return listPlugin{}
}

func (listPlugin) Close() {}

func (listPlugin) NewTraps() uint64 { return 0 }

func (p listPlugin) Fingerprint() string { return p.format + "list" }

func (p listPlugin) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	if op == p.crashesIn && bytes.Contains(request, []byte("poison")) {
		time.Sleep(100*time.Millisecond + p.crashDelay) // meanwhile a part of the step's outputs can be committed
		return nil, fmt.Errorf("the plugin keeps crashing in %s", op)
	}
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
			r.Body = append([]byte(p.format), p.ids(g.Accumulator)...)
			for frame, rest, ok := abi.Next(g.Values); ok; frame, rest, ok = abi.Next(rest) {
				var v abi.Value
				v.Decode(frame)
				r.Body = append(append(r.Body, v.Bytes...), ' ')
			}
		case abi.OpMerge:
			var m abi.Merge
			m.Decode(item)
			r.Body = []byte(p.format)
			for frame, rest, ok := abi.Next(m.Accumulators); ok; frame, rest, ok = abi.Next(rest) {
				r.Body = append(r.Body, p.ids(frame)...)
			}
		case abi.OpFinish:
			var w abi.Window
			w.Decode(item)
			r.Body = fmt.Appendf(nil, "%q", string(p.ids(w.Accumulator))+p.suffix)
		case abi.OpMigrate:
			var m abi.Migration
			m.Decode(item)
			r.Body = append([]byte(p.format), m.Accumulator...)
			if p.refusesMigration {
				r = abi.Reply{Status: abi.StatusFailed, Body: []byte("it does not know that format")}
			}
		}
		reply = r.Append(reply)
	}
	return reply, nil
}

func (p listPlugin) ids(accumulator []byte) []byte {
	ids, ok := bytes.CutPrefix(accumulator, []byte(p.format))
	if !ok && len(accumulator) > 0 {
		return []byte("unreadable ")
	}
	return ids
}

// listResult is the part of a result that the simulation reads.
type listResult struct {
	Key, Value string
	End        time.Time
	Partial    bool
	Generation uint64
}

func (p listPlugin) extract(payload string) abi.Reply {
	var upstream listResult
	if payload[0] == '{' && json.Unmarshal([]byte(payload), &upstream) == nil {
		event := abi.Output{Time: upstream.End.UnixNano() - 1, Key: []byte(upstream.Key), Value: []byte(upstream.Value)}
		return abi.Reply{Body: event.Append(nil)}
	}
	if p.lenient {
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
