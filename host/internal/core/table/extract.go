package table

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Plugin is a plugin whose extract gets the rows that it asks for. It sends each record that lacks rows again, with those rows.
type Plugin struct {
	engine.Plugin
	Tables Set
	// Uses is what the plugin has said about its tables, if anything. See [UsesOf].
	Uses []abi.Lookup
}

// UsesOf returns what a plugin has said about its tables.
func UsesOf(plugin engine.Plugin) []abi.Lookup {
	if p, ok := plugin.(interface{ Tables() []abi.Lookup }); ok {
		return p.Tables()
	}
	return nil
}

// Attach returns a plugin that looks up its rows in some tables. Without any, that is the plugin itself.
func Attach(plugin engine.Plugin, tables Set, uses []abi.Lookup) engine.Plugin {
	if len(tables) == 0 {
		return plugin
	}
	return &Plugin{Plugin: plugin, Tables: tables, Uses: uses}
}

// pendingRecord is a record on its way through the plugin.
type pendingRecord struct {
	frame   []byte // its contents, without rows
	payload []byte
	arrival int64
	rows    []byte
	asked   map[[2]string]bool // the rows that the plugin has asked for
	reply   []byte             // its contents, once there is one
}

// Call is as for an [engine.Plugin].
func (p *Plugin) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	if op != abi.OpExtract {
		return p.Plugin.Call(op, request, reply)
	}
	b := buffers.Get().(*callBuffers)
	defer b.recycle()
	b.records = appendRecords(b.records, request)
	b.rows = newPrefetcher(p.Tables, p.Uses).addRows(b.records, b.rows)
	for i := range b.records {
		b.waiting = append(b.waiting, &b.records[i])
	}
	for round, waiting := 0, b.waiting; len(waiting) > 0; round++ {
		b.request = b.request[:0]
		for _, r := range waiting {
			var mark int
			b.request, mark = abi.Begin(b.request)
			b.request = abi.End(abi.AppendFrame(append(b.request, r.frame...), r.rows), mark)
		}
		from := len(b.replies) // the records point into those of earlier rounds
		var err error
		b.replies, err = p.Plugin.Call(op, b.request, b.replies)
		if err == nil {
			waiting, err = p.takeReplies(waiting, b.replies[from:], round)
		}
		if err != nil {
			return reply, err
		}
	}
	for i := range b.records {
		reply = abi.AppendFrame(reply, b.records[i].reply)
	}
	return reply, nil
}

// callBuffers is the memory of one call.
type callBuffers struct {
	records                []pendingRecord
	waiting                []*pendingRecord
	rows, request, replies []byte
}

var buffers = sync.Pool{New: func() any { return new(callBuffers) }}

func (b *callBuffers) recycle() {
	clear(b.records)
	*b = callBuffers{b.records[:0], b.waiting[:0], b.rows[:0], b.request[:0], b.replies[:0]}
	buffers.Put(b)
}

// appendRecords splits a request. A record whose arrival is behind an earlier one's counts as arriving then, as it does in the engine.
func appendRecords(records []pendingRecord, request []byte) []pendingRecord {
	clock := int64(math.MinInt64)
	var r abi.Record
	for frame, rest, ok := abi.Next(request); ok && r.Decode(frame); frame, rest, ok = abi.Next(rest) {
		if r.HasArrival {
			clock = max(clock, r.Arrival)
		}
		records = append(records, pendingRecord{frame: frame, payload: r.Payload, arrival: clock})
	}
	return records
}

// takeReplies gives each record its reply or its rows, and returns those that have to be sent again.
func (p *Plugin) takeReplies(records []*pendingRecord, replies []byte, round int) (again []*pendingRecord, err error) {
	again = records[:0]
	for _, r := range records {
		var reply abi.Reply
		frame, rest, ok := abi.Next(replies)
		if !ok || !reply.Decode(frame) {
			return nil, errors.New("the plugin answered fewer items than it was given")
		}
		r.reply, replies = frame, rest
		if reply.Status != abi.StatusNeedsRows {
			continue
		}
		if reason := p.addRows(r, reply.Body, round); reason != "" {
			r.reply, _, _ = abi.Next((&abi.Reply{Status: abi.StatusFailed, Body: []byte(reason)}).Append(nil))
		} else {
			again = append(again, r)
		}
	}
	return again, nil
}

// addRows gives a record the rows that a list of lookups asks for, or returns why it is rejected.
func (p *Plugin) addRows(r *pendingRecord, lookups []byte, round int) (reason string) {
	if round == limit.LookupRounds {
		return fmt.Sprintf("the plugin has asked %d times for more rows, the limit: make all lookups before using any", limit.LookupRounds)
	}
	if r.asked == nil {
		r.asked = map[[2]string]bool{}
	}
	for len(lookups) > 0 {
		var l abi.Lookup
		frame, rest, ok := abi.Next(lookups)
		if !ok || !l.Decode(frame) {
			return "the plugin's answer is malformed: a lookup is cut short"
		}
		lookups = rest
		name := [2]string{string(l.Table), string(l.Key)}
		if r.asked[name] {
			continue
		}
		r.asked[name] = true
		r.rows = appendRow(r.rows, p.Tables[name[0]], l, r.arrival)
		if len(r.asked) > limit.LookupsPerRecord || len(r.rows) > limit.LookupBytes {
			return fmt.Sprintf("the record needs more than %d rows, or more than %s of them, the limit: split it",
				limit.LookupsPerRecord, humanize.Bytes(limit.LookupBytes))
		}
	}
	return ""
}

// appendRow appends the answer to a lookup in a table, which is nil if the pipeline does not have it.
func appendRow(dst []byte, t Table, l abi.Lookup, arrival int64) []byte {
	var row Row
	switch {
	case t == nil:
		row.Fault = fmt.Sprintf("the plugin looks in table %.128q, which the pipeline does not list: add it to tables", l.Table)
	case len(l.Key) > limit.RowKeyBytes:
		row.Fault = fmt.Sprintf("the key for table %s has %d bytes, and the limit is %d", l.Table, len(l.Key), limit.RowKeyBytes)
	default:
		row = t.Row(l.Key, arrival)
		if row.Fault != "" {
			row.Fault = fmt.Sprintf("row %.128q of table %s %s: write it again, and redrive this record", l.Key, l.Table, row.Fault)
		}
	}
	dst, mark := abi.Begin(dst)
	dst = abi.AppendFrame(abi.AppendFrame(abi.AppendFrame(dst, l.Table), l.Key), row.JSON)
	if row.Fault != "" {
		dst = abi.AppendFrame(dst, row.Fault)
	}
	return abi.End(dst, mark)
}
