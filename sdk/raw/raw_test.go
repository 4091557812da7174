package raw

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
)

type tally struct {
	Scale int64
	Field *string
}

func amount(b []byte) int64 {
	if len(b) == 0 {
		return 0
	}
	return int64(le.Uint64(b))
}

// reference is the plugin that abi/README.md describes.
var reference = Plugin[tally]{
	Name: "tally",
	Configure: func(config *abi.Config) (*tally, abi.Configured, error) {
		var c tally
		if json.Unmarshal(config.JSON, &c) != nil || c.Scale < 1 {
			return nil, abi.Configured{}, fmt.Errorf("check: %w", &ConfigError{Pointer: "/scale", Message: "scale must be positive"})
		}
		return &c, abi.Configured{Fingerprint: fmt.Append(nil, c.Scale), Summary: []byte("Adds amounts.")}, nil
	},
	Extract: func(c *tally, dst []byte, r *abi.Record) ([]byte, error) {
		out, n := abi.Output{}, int64(0)
		switch count, err := fmt.Sscan(string(r.Payload), &out.Time, &out.Key, &n); {
		case len(r.Payload) == 0:
			return dst, nil
		case count == 1:
			out.Kind = abi.KindTime
		case err != nil:
			return nil, err
		default:
			out.Value = le.AppendUint64(nil, uint64(n*c.Scale))
		}
		return out.Append(dst), nil
	},
	Add: func(_ *tally, dst []byte, g *abi.Group) ([]byte, error) {
		sum := amount(g.Accumulator)
		var v abi.Value
		for frame, rest, _ := abi.Next(g.Values); v.Decode(frame); frame, rest, _ = abi.Next(rest) {
			sum += amount(v.Bytes)
		}
		return le.AppendUint64(dst, uint64(sum)), nil
	},
	Merge: func(_ *tally, dst []byte, m *abi.Merge) ([]byte, error) {
		var sum int64
		for frame, rest, ok := abi.Next(m.Accumulators); ok; frame, rest, ok = abi.Next(rest) {
			sum += amount(frame)
		}
		return le.AppendUint64(dst, uint64(sum)), nil
	},
	Finish: func(_ *tally, dst []byte, w *abi.Window) ([]byte, error) {
		if sum := amount(w.Accumulator); sum != 0 {
			dst = strconv.AppendInt(dst, sum, 10)
		}
		return dst, nil
	},
	Migrate: func(c *tally, dst []byte, old *abi.Migration) ([]byte, error) {
		scale, err := strconv.ParseInt(string(old.Fingerprint), 10, 64)
		return le.AppendUint64(dst, uint64(amount(old.Accumulator)/scale*c.Scale)), err
	},
}

// referenceWithOptions is the reference plugin with the optional parts that abi/README.md adds to it.
func referenceWithOptions() Plugin[tally] {
	p := reference
	p.Configure = func(config *abi.Config) (*tally, abi.Configured, error) {
		c, reply, err := reference.Configure(config)
		if err != nil {
			return nil, reply, err
		}
		if c.Scale >= 1000 {
			reply.Warnings = (&abi.Warning{Message: []byte(`field "scale" is large`), Pointer: []byte("/scale")}).Append(nil)
		}
		reply.ListsFields = c.Field != nil
		if c.Field == nil || *c.Field == "" {
			return c, reply, nil
		}
		if at := strings.IndexByte(*c.Field, '?'); at >= 0 {
			return nil, reply, (&ConfigError{"/field", "remove the question mark"}).At(at + 1)
		}
		reply.Fields = (&abi.Field{Uses: abi.UseNumber | abi.UseOptional, Name: []byte(*c.Field)}).Append(nil)
		return c, reply, nil
	}
	p.Diff = func(c *tally, dst []byte, old *abi.Migration) ([]byte, error) {
		scale, err := strconv.ParseInt(string(old.Fingerprint), 10, 64)
		switch {
		case err != nil || c.Scale%scale != 0:
			return nil, errors.New("the scale is not a multiple of the old one")
		case c.Scale == scale:
			return dst, nil
		}
		return abi.AppendFrame(dst, fmt.Sprintf("Sums are multiplied by %d.", c.Scale/scale)), nil
	}
	return p
}

// heldTally is the reference plugin's accumulator, decoded.
type heldTally struct{ sum int64 }

func (h *heldTally) Add(values []byte) error {
	added, err := reference.Add(nil, nil, &abi.Group{Values: values})
	h.sum += amount(added)
	return err
}

func (h *heldTally) Encode(dst []byte) ([]byte, error) {
	return le.AppendUint64(dst, uint64(h.sum)), nil
}

func (h *heldTally) Finish(dst []byte, _ *abi.Window) ([]byte, error) {
	return reference.Finish(nil, dst, &abi.Window{Accumulator: le.AppendUint64(nil, uint64(h.sum))})
}

func TestConversation(t *testing.T) {
	checkConversation(t, "conversation.json", reference.Instance())
	checkConversation(t, "conversation_optional.json", referenceWithOptions().Instance())
	holding := reference
	holding.Hold = func(_ *tally, accumulator []byte) (Held, error) { return &heldTally{amount(accumulator)}, nil }
	checkConversation(t, "conversation_hold.json", holding.Instance())
	checkConversation(t, "conversation_rows.json", pricing().Instance())
}

// pricing is the reference plugin that looks up its amounts.
func pricing() Plugin[tally] {
	p := reference
	p.Configure = func(*abi.Config) (*tally, abi.Configured, error) {
		tables := (&abi.Lookup{Table: []byte("prices")}).Append(nil)
		return &tally{}, abi.Configured{Fingerprint: []byte("1"), Summary: []byte("Adds prices."), GivesIDs: true, Tables: tables}, nil
	}
	p.Extract = func(_ *tally, dst []byte, r *abi.Record) ([]byte, error) {
		var lookups Lookups
		lookups.Start(r)
		for word := range strings.FieldsSeq(string(r.Payload)) {
			if price, err := strconv.ParseUint(string(lookups.Find("prices", []byte(word))), 10, 64); err == nil {
				dst = (&abi.Output{Value: le.AppendUint64(nil, price), ID: []byte(word)}).Append(dst)
			}
		}
		return dst, lookups.Finish(nil)
	}
	return p
}

func checkConversation(t *testing.T, file string, instance Instance) {
	t.Helper()
	var calls []struct {
		Note, Request string
		Op            abi.Op
		Handle        uint32
		Replies       []struct {
			Status   abi.Status
			Body     *string
			Pointer  string
			Position uint32
		}
	}
	text, err := os.ReadFile("../../abi/testdata/" + file)
	if err != nil || json.Unmarshal(text, &calls) != nil || len(calls) == 0 {
		t.Fatalf("unreadable vectors: %v", err)
	}
	for _, c := range calls {
		request, _ := hex.DecodeString(c.Request)
		rest := instance(c.Op, c.Handle, request)
		for i, want := range c.Replies {
			var frame []byte
			var got abi.Reply
			frame, rest, _ = abi.Next(rest)
			if !got.Decode(frame) || got.Status != want.Status || got.Position != want.Position ||
				hex.EncodeToString(got.Pointer) != want.Pointer || want.Body != nil && hex.EncodeToString(got.Body) != *want.Body {
				t.Errorf("%s: reply %d is %x", c.Note, i, frame)
			}
		}
		if len(rest) > 0 {
			t.Errorf("%s: %x follows the replies", c.Note, rest)
		}
	}
}

func TestOptionalOperations(t *testing.T) {
	plain := reference
	plain.Merge, plain.Migrate = nil, nil
	instance, empty := plain.Instance(), abi.AppendFrame(nil, "")
	description := abi.Reply{Body: (&abi.Description{Version: 1, Name: []byte("tally")}).Append(nil)}
	if got := instance(abi.OpDescribe, 0, empty); string(got) != string(description.Append(nil)) {
		t.Errorf("describe gives %x", got)
	}
	refusal := abi.Reply{Status: abi.StatusFailed, Body: []byte("plugin tally does not offer wasmark_merge")}
	if got := instance(abi.OpMerge, 0, empty); string(got) != string(refusal.Append(nil)) {
		t.Errorf("merge gives %q", got)
	}
}
