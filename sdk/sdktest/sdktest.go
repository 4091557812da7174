// Package sdktest runs a plugin in a Go test, through the bytes that a host
// would exchange with it, and without Wasm.
package sdktest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

// Host is a configured plugin. What its methods return is the caller's to keep.
type Host struct {
	Fingerprint, Summary string
	Fields               map[string]abi.Use // nil unless the plugin lists the fields that it reads
	Warnings             []string           // about the config

	// Tables has the rows that the plugin can look up, as JSON by table and key. Set it before Extract.
	Tables map[string]map[string]string

	instance raw.Instance
	ordinal  uint64
	loads    uint64 // how many accumulators it has asked the instance to hold
}

// Open configures an instance. The settings of a pipeline that reads a file
// are abi.SettingUntimed. A refusal is a *raw.ConfigError, or a *raw.PositionError that wraps one.
func Open(instance raw.Instance, config string, settings abi.Setting) (*Host, error) {
	h := &Host{instance: instance}
	reply, err := h.call(abi.OpConfigure, (&abi.Config{Settings: settings, JSON: []byte(config)}).Append(nil))
	if err != nil {
		refusal := &raw.ConfigError{Pointer: string(reply.Pointer), Message: err.Error()}
		if reply.Position > 0 {
			return nil, refusal.At(int(reply.Position))
		}
		return nil, refusal
	}
	var c abi.Configured
	if frame, _, _ := abi.Next(reply.Body); !c.Decode(frame) {
		return nil, errors.New("configure: the reply is malformed")
	}
	h.Fingerprint, h.Summary = string(c.Fingerprint), string(c.Summary)
	if c.ListsFields {
		h.Fields = map[string]abi.Use{}
	}
	for frame, rest, ok := abi.Next(c.Fields); ok && c.ListsFields; frame, rest, ok = abi.Next(rest) {
		var f abi.Field
		if !f.Decode(frame) {
			return nil, errors.New("configure: a field is malformed")
		}
		h.Fields[string(f.Name)] |= f.Uses
	}
	for frame, rest, ok := abi.Next(c.Warnings); ok; frame, rest, ok = abi.Next(rest) {
		var w abi.Warning
		if !w.Decode(frame) {
			return nil, errors.New("configure: a warning is malformed")
		}
		h.Warnings = append(h.Warnings, string(w.Message))
	}
	return h, nil
}

func (h *Host) call(op abi.Op, request []byte) (reply abi.Reply, err error) {
	frame, rest, _ := abi.Next(bytes.Clone(h.instance(op, 1, request)))
	clear(request) // as a host reuses its buffer, which shows up a plugin that holds on to it
	if !reply.Decode(frame) || len(rest) > 0 {
		return reply, fmt.Errorf("%s: the reply is malformed", op)
	}
	if reply.Status == abi.StatusFailed {
		return abi.Reply{Pointer: reply.Pointer, Position: reply.Position}, errors.New(string(reply.Body))
	}
	return reply, nil
}

// Extract returns what a record turns into, or why it is rejected.
func (h *Host) Extract(record abi.Record) ([]abi.Output, error) {
	reply, err := h.call(abi.OpExtract, record.Append(nil))
	for reply.Status == abi.StatusNeedsRows {
		record.Rows = h.appendRows(slices.Clip(record.Rows), reply.Body)
		reply, err = h.call(abi.OpExtract, record.Append(nil))
	}
	var outputs []abi.Output
	for rest := reply.Body; len(rest) > 0; {
		var frame []byte
		var out abi.Output
		frame, rest, _ = abi.Next(rest)
		if !out.Decode(frame) {
			return nil, errors.New("extract: an output is malformed")
		}
		outputs = append(outputs, out)
	}
	return outputs, err
}

func (h *Host) appendRows(rows, lookups []byte) []byte {
	var l abi.Lookup
	for frame, rest, ok := abi.Next(lookups); ok && l.Decode(frame); frame, rest, ok = abi.Next(rest) {
		rows = (&abi.Row{Table: l.Table, Key: l.Key, JSON: []byte(h.Tables[string(l.Table)][string(l.Key)])}).Append(rows)
	}
	return rows
}

// Add returns an accumulator with the events among outputs added. Each gets the next ordinal.
func (h *Host) Add(accumulator []byte, outputs ...abi.Output) ([]byte, error) {
	reply, err := h.call(abi.OpAdd, (&abi.Group{Accumulator: accumulator, Values: h.values(outputs...)}).Append(nil))
	return reply.Body, err
}

// values returns the events among outputs as a list of values.
func (h *Host) values(outputs ...abi.Output) (list []byte) {
	for _, out := range outputs {
		if out.Kind == abi.KindEvent {
			h.ordinal++
			list = (&abi.Value{Time: out.Time, Ordinal: h.ordinal, Bytes: out.Value}).Append(list)
		}
	}
	return list
}

// Merge returns one accumulator for several, the earliest first.
func (h *Host) Merge(accumulators ...[]byte) ([]byte, error) {
	var merge abi.Merge
	for _, accumulator := range accumulators {
		merge.Accumulators = abi.AppendFrame(merge.Accumulators, accumulator)
	}
	reply, err := h.call(abi.OpMerge, merge.Append(nil))
	return reply.Body, err
}

// Finish returns a window's result as JSON, or "" if it gives none.
func (h *Host) Finish(window abi.Window) (string, error) {
	reply, err := h.call(abi.OpFinish, window.Append(nil))
	return string(reply.Body), err
}

// Migrate returns an old accumulator as this config lays it out.
func (h *Host) Migrate(old abi.Migration) ([]byte, error) {
	reply, err := h.call(abi.OpMigrate, old.Append(nil))
	return reply.Body, err
}

// Diff returns what the plugin says that a migration would do to the open windows.
func (h *Host) Diff(old abi.Migration) (sentences []string, err error) {
	reply, err := h.call(abi.OpDiff, old.Append(nil))
	for frame, rest, ok := abi.Next(reply.Body); ok; frame, rest, ok = abi.Next(rest) {
		sentences = append(sentences, string(frame))
	}
	return sentences, err
}

// Results puts payloads into one window for each key, just wide enough for its
// events, and returns the results by key. A rejection is an error, and so is
// an accumulator that depends on how its events are split over calls, or on whether it is held.
func (h *Host) Results(payloads ...string) (map[string]string, error) {
	events := map[string][]abi.Output{}
	for i, payload := range payloads {
		outputs, err := h.Extract(abi.Record{Payload: []byte(payload)})
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", i+1, err)
		}
		for _, out := range outputs {
			if out.Kind == abi.KindEvent {
				events[string(out.Key)] = append(events[string(out.Key)], out)
			}
		}
	}
	results := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(events)) {
		result, err := h.result(events[key])
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", key, err)
		}
		if result != "" {
			results[key] = result
		}
	}
	return results, nil
}

func (h *Host) result(events []abi.Output) (string, error) {
	first := h.ordinal
	atOnce, err := h.Add(nil, events...)
	if err != nil {
		return "", err
	}
	h.ordinal = first
	w := abi.Window{Key: events[0].Key, Start: events[0].Time, End: events[0].Time, Timing: abi.OnTime, Final: true}
	for _, event := range events {
		w.Start, w.End = min(w.Start, event.Time), max(w.End, event.Time+1)
		w.Accumulator, err = h.Add(w.Accumulator, event)
		if err != nil {
			return "", err
		}
	}
	if !bytes.Equal(atOnce, w.Accumulator) {
		return "", errors.New("adding events one by one gives another accumulator than adding them at once: keep all state in the accumulator")
	}
	h.ordinal = first
	if err := h.checkHeld(w, events); err != nil {
		return "", err
	}
	h.ordinal = first + uint64(len(events))
	return h.Finish(w)
}
