package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// KeyCopy is a copy of one key's open windows. It shares nothing with the engine that it came from.
type KeyCopy struct {
	window.KeyParts
	key      []byte
	shape    spec.Window
	loadZone func(name string) (*time.Location, error)
	horizon  window.Horizon
	coverage coverage
}

// WindowValue is an open window with the value that it would give now.
type WindowValue struct {
	Start   time.Time       `json:"start"`
	End     time.Time       `json:"end"`
	Fired   bool            `json:"fired,omitempty"` // it is open only to late events
	Partial bool            `json:"partial,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"` // nil if the plugin has no result for it, or has failed
	Failure string          `json:"failure,omitempty"`
}

// CopyKey copies the open windows of a key. It changes no output, and calls the plugin only if it has to spill.
func (e *Engine) CopyKey(key string) (*KeyCopy, error) {
	c := &KeyCopy{key: []byte(key), shape: e.shape, loadZone: e.loadZone, coverage: e.coverage}
	c.coverage.missing = slices.Clone(c.coverage.missing)
	c.KeyParts = e.store.CopyParts(c.key)
	c.horizon = e.store.HorizonOf(&window.Event{Key: c.key, Hash: window.Hash(c.key), Group: e.groups.ofOldEntry(c.key)})
	e.store.Spill()
	return c, e.eval.err
}

var errEnoughWindows = errors.New("there are more windows than are listed")

// Windows has a plugin give the value of each window, in order of end. It reports whether it has left out later ones.
func (c *KeyCopy) Windows(plugin Plugin) (windows []WindowValue, more bool, err error) {
	// An engine without time fires every window that holds a part, and merges those in the same way as the pipeline will.
	e, err := New(&spec.Pipeline{Window: c.shape}, plugin, Options{LoadZone: c.loadZone, Emit: func(o *Output) error {
		switch {
		case o.Kind == Warning || o.Window.End <= c.horizon.Expired:
		case o.Window.End > c.Until || len(windows) == limit.KeyWindows:
			return errEnoughWindows
		default:
			windows = append(windows, c.valueOf(o))
		}
		return nil
	}})
	if err != nil {
		return nil, false, err
	}
	e.out.showsWithheld = true
	for _, p := range c.Parts {
		if err := addValues(&p, plugin); err != nil {
			return nil, false, err
		}
		entry := window.Entry{Span: p.Span, Expires: window.Never, Key: c.key, Accumulator: p.Accumulator, Failed: p.Failed}
		if err := e.loadEntry(&entry); err != nil {
			return nil, false, err
		}
	}
	err = e.Finish()
	if errors.Is(err, errEnoughWindows) {
		return windows, true, nil
	}
	return windows, c.Until != window.Never, err
}

// addValues adds the values that a part's accumulator lacks.
func addValues(p *window.Part, plugin Plugin) error {
	if len(p.Values) == 0 || p.Failed {
		return nil
	}
	replies, err := plugin.Call(abi.OpAdd, (&abi.Group{Accumulator: p.Accumulator, Values: p.Values}).Append(nil), nil)
	if err != nil {
		return err
	}
	var reply abi.Reply
	if _, err := nextReply(replies, &reply); err != nil {
		return err
	}
	p.Accumulator, p.Failed = reply.Body, reply.Status != abi.StatusOK
	if p.Failed {
		p.Accumulator = []byte(failureOf(abi.OpAdd, &reply))
	}
	return nil
}

func (c *KeyCopy) valueOf(o *Output) WindowValue {
	span := window.Span{Start: o.Window.Start, End: o.Window.End}
	return WindowValue{
		Start: time.Unix(0, span.Start).UTC(), End: time.Unix(0, span.End).UTC(),
		Fired: span.End <= c.horizon.Fired, Partial: c.coverage.partial(span, true), Value: ValueOf(o.Body), Failure: o.Reason,
	}
}

// ValueOf returns a copy of the value in a result's JSON, or nil.
func ValueOf(result []byte) json.RawMessage {
	// Within the pipeline's name and the key, a quote is escaped.
	_, value, found := bytes.Cut(result, []byte(`,"value":`))
	if !found {
		return nil
	}
	return bytes.Clone(bytes.TrimSuffix(value, []byte("}")))
}
