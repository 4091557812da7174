package sandbox

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// description is what a plugin has said about its config.
type description struct {
	fingerprint, summary string
	fields               []abi.Field
	warnings             []Warning
	givesIDs             bool
	tables               []abi.Lookup
}

// Warning is a plugin's doubt about a config that it accepts.
type Warning struct {
	Pointer string // the JSON Pointer of the value that it is about, or empty
	Message string
}

// Fingerprint is equal for configs under which keys and accumulators mean the same.
func (d *description) Fingerprint() string { return d.fingerprint }

// Summary is the plugin's sentence on what it computes.
func (d *description) Summary() string { return d.summary }

// Fields returns the fields of the payload that the plugin reads, each once. It is nil only if the plugin does not list them.
func (d *description) Fields() []abi.Field { return d.fields }

// Warnings returns the plugin's doubts about its config.
func (d *description) Warnings() []Warning { return d.warnings }

// GivesIDs reports whether the plugin's events have ids.
func (d *description) GivesIDs() bool { return d.givesIDs }

// Tables returns the tables that the plugin says it uses. The key of each is the field of the payload that it looks up, or empty.
func (d *description) Tables() []abi.Lookup { return d.tables }

// newDescription copies what it needs of c, whose bytes lie in the guest's memory.
func newDescription(c *abi.Configured) (d *description, err error) {
	d = &description{fingerprint: string(c.Fingerprint), summary: printable(c.Summary), givesIDs: c.GivesIDs}
	d.tables, err = readTables(c.Tables)
	if err != nil {
		return nil, err
	}
	if c.ListsFields {
		d.fields, err = readFields(c.Fields)
		if err != nil {
			return nil, err
		}
	}
	frames, more, ok := firstFrames(c.Warnings, limit.PluginNotes)
	for _, frame := range frames {
		var w abi.Warning
		ok = ok && w.Decode(frame)
		d.warnings = append(d.warnings, Warning{printable(w.Pointer), printable(w.Message)})
	}
	if !ok {
		return nil, errors.New("the list of warnings is malformed")
	}
	if more > 0 {
		d.warnings = append(d.warnings, Warning{Message: andMore(more)})
	}
	return d, nil
}

func readFields(list []byte) ([]abi.Field, error) {
	frames, more, ok := firstFrames(list, limit.PluginFields)
	if more > 0 || len(list) > limit.PluginFieldBytes {
		return nil, fmt.Errorf("the plugin lists more than %d fields, or more than %d KiB of them, the limit",
			limit.PluginFields, limit.PluginFieldBytes>>10)
	}
	fields, indexes := []abi.Field{}, map[string]int{}
	for _, frame := range frames {
		var f abi.Field
		ok = ok && f.Decode(frame)
		if i, repeated := indexes[string(f.Name)]; repeated {
			fields[i].Uses |= f.Uses
			continue
		}
		indexes[string(f.Name)] = len(fields)
		fields = append(fields, abi.Field{Uses: f.Uses, Name: bytes.Clone(f.Name)})
	}
	if !ok {
		return nil, errors.New("the list of fields is malformed")
	}
	return fields, nil
}

func readTables(list []byte) (tables []abi.Lookup, err error) {
	frames, more, ok := firstFrames(bytes.Clone(list[:min(len(list), limit.PluginFieldBytes)]), limit.PluginFields)
	for _, frame := range frames {
		var l abi.Lookup
		ok = ok && l.Decode(frame)
		tables = append(tables, l)
	}
	if !ok || more > 0 {
		return nil, errors.New("the list of tables is malformed, or too long")
	}
	return tables, nil
}

// firstFrames returns at most n frames of a list, and how many more it has. ok is false if the list ends inside a frame.
func firstFrames(list []byte, n int) (frames [][]byte, more int, ok bool) {
	for len(list) > 0 {
		var frame []byte
		frame, list, ok = abi.Next(list)
		switch {
		case !ok:
			return nil, 0, false
		case len(frames) < n:
			frames = append(frames, frame)
		default:
			more++
		}
	}
	return frames, more, true
}

func andMore(n int) string { return fmt.Sprintf("and %d more", n) }
