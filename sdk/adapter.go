package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

var errMalformedList = errors.New("the request holds a malformed list")

// adapter holds a Plugin and its config. Its methods convert between the bytes of package raw and the Plugin's types.
type adapter[C, V, A any] struct {
	*Plugin[C, V, A]
	config       C
	values, accs *codec

	// Reflection would move these to the heap on every call, so they are allocated once, here.
	out   Emitter[V]
	event Event[V]
	acc   A
}

func (p Plugin[C, V, A]) toRaw() raw.Plugin[adapter[C, V, A]] {
	adapted := raw.Plugin[adapter[C, V, A]]{
		Name:      p.Name,
		Configure: p.configure,
		Extract:   (*adapter[C, V, A]).extract,
		Add:       (*adapter[C, V, A]).add,
		Finish:    (*adapter[C, V, A]).finish,
	}
	if p.Merge != nil {
		adapted.Merge = (*adapter[C, V, A]).merge
	}
	if p.Migrate != nil {
		adapted.Migrate = (*adapter[C, V, A]).migrate
	}
	if p.Diff != nil {
		adapted.Diff = (*adapter[C, V, A]).diff
	}
	if p.Hold {
		adapted.Hold = (*adapter[C, V, A]).hold
	}
	return adapted
}

func (p Plugin[C, V, A]) configure(config *abi.Config) (c *adapter[C, V, A], reply abi.Configured, err error) {
	if p.Extract == nil || p.Add == nil || p.Finish == nil {
		return nil, reply, fmt.Errorf("plugin %s is incomplete: set its Extract, Add and Finish", p.Name)
	}
	c = &adapter[C, V, A]{Plugin: &p}
	c.values, err = newCodec(reflect.TypeFor[V]())
	if err != nil {
		return nil, reply, fmt.Errorf("store the values of plugin %s: %w", p.Name, err)
	}
	c.accs, err = newCodec(reflect.TypeFor[A]())
	if err != nil {
		return nil, reply, fmt.Errorf("store the accumulators of plugin %s: %w", p.Name, err)
	}
	c.out.codec = c.values
	canonical, err := readConfig(config.JSON, &c.config)
	if err != nil {
		return nil, reply, err
	}
	setup := Setup{Settings: config.Settings, Summary: "Runs the plugin " + p.Name + ".", Fingerprint: hash(canonical)}
	if p.Configure != nil {
		if err := p.Configure(&c.config, &setup); err != nil {
			return nil, reply, err
		}
	}
	fingerprint := c.values.shape + "/" + c.accs.shape + "/" + setup.Fingerprint
	if names := c.values.ownTypes + c.accs.ownTypes; names != "" {
		fingerprint = abi.WithTypes(fingerprint, hash([]byte(names)))
	}
	reply = abi.Configured{
		Fingerprint: []byte(fingerprint), Summary: []byte(setup.Summary), ListsFields: setup.Fields != nil, Warnings: setup.warnings,
		GivesIDs: setup.GivesIDs,
	}
	for _, table := range setup.Tables {
		reply.Tables = (&abi.Lookup{Table: []byte(table)}).Append(reply.Tables)
	}
	for _, name := range slices.Sorted(maps.Keys(setup.Fields)) {
		reply.Fields = (&abi.Field{Uses: setup.Fields[name], Name: []byte(name)}).Append(reply.Fields)
	}
	return c, reply, nil
}

func (c *adapter[C, V, A]) extract(dst []byte, r *abi.Record) ([]byte, error) {
	c.out.Partition, c.out.ID, c.out.dst, c.out.err = "", "", dst, nil
	c.out.lookups.Start(r)
	if err := c.out.lookups.Finish(c.Extract(&c.config, (*Record)(r), &c.out)); err != nil {
		return nil, err
	}
	if c.out.err != nil {
		return nil, fmt.Errorf("write value: %w", c.out.err)
	}
	return c.out.dst, nil
}

// dropAccumulator lets the collector free the accumulator before the next request arrives.
func (c *adapter[C, V, A]) dropAccumulator() {
	var zero A
	c.acc = zero
}

func (c *adapter[C, V, A]) add(dst []byte, g *abi.Group) ([]byte, error) {
	defer c.dropAccumulator()
	if err := c.accs.load(g.Accumulator, &c.acc); err != nil {
		return nil, err
	}
	if err := c.addValues(&c.acc, g.Values); err != nil {
		return nil, err
	}
	return c.accs.store(dst, &c.acc)
}

func (c *adapter[C, V, A]) addValues(acc *A, values []byte) error {
	for rest := values; len(rest) > 0; {
		var frame []byte
		var v abi.Value
		frame, rest, _ = abi.Next(rest)
		if !v.Decode(frame) {
			return errMalformedList
		}
		c.event = Event[V]{Time: v.Time, Ordinal: v.Ordinal}
		if err := c.values.decode(v.Bytes, &c.event.Value); err != nil {
			return fmt.Errorf("read value: %w", err)
		}
		c.Add(&c.config, acc, c.event)
	}
	return nil
}

func (c *adapter[C, V, A]) merge(dst []byte, m *abi.Merge) ([]byte, error) {
	defer c.dropAccumulator()
	loaded := false
	for rest := m.Accumulators; len(rest) > 0; {
		stored, after, ok := abi.Next(rest)
		if !ok {
			return nil, errMalformedList
		}
		rest = after
		if len(stored) == 0 {
			continue
		}
		into := &c.acc
		if loaded {
			into = new(A) // a new one each time, because Merge may keep a pointer into it
		}
		if err := c.accs.load(stored, into); err != nil {
			return nil, err
		}
		if loaded {
			c.Merge(&c.config, &c.acc, into)
		}
		loaded = true
	}
	if !loaded {
		return dst, nil
	}
	return c.accs.store(dst, &c.acc)
}

func (c *adapter[C, V, A]) finish(dst []byte, w *abi.Window) ([]byte, error) {
	defer c.dropAccumulator()
	if err := c.accs.load(w.Accumulator, &c.acc); err != nil {
		return nil, err
	}
	return c.appendResult(dst, &c.acc, w)
}

func (c *adapter[C, V, A]) appendResult(dst []byte, acc *A, w *abi.Window) ([]byte, error) {
	result := c.Finish(&c.config, acc, Window{string(w.Key), w.Start, w.End, w.Timing, w.Final})
	if result == nil {
		return dst, nil
	}
	text, err := json.Marshal(result)
	if err != nil {
		return nil, fmt.Errorf("write result: %w", err)
	}
	return append(dst, text...), nil
}

func (c *adapter[C, V, A]) migrate(dst []byte, m *abi.Migration) ([]byte, error) {
	defer c.dropAccumulator()
	if err := c.accs.load(nil, &c.acc); err != nil {
		return nil, err
	}
	if err := c.Migrate(&c.config, &c.acc, newOld(m)); err != nil {
		return nil, err
	}
	return c.accs.store(dst, &c.acc)
}

func (c *adapter[C, V, A]) diff(dst []byte, m *abi.Migration) ([]byte, error) {
	sentences, err := c.Diff(&c.config, newOld(m))
	for _, sentence := range sentences {
		dst = abi.AppendFrame(dst, sentence)
	}
	return dst, err
}

// Old is an accumulator from before a change. Its slices are valid only during Migrate or Diff.
type Old struct {
	Fingerprint string // what Setup.Fingerprint was
	Config      []byte // JSON
	Accumulator []byte

	shape string
}

func newOld(m *abi.Migration) *Old {
	old := &Old{Fingerprint: string(m.Fingerprint), Config: m.Config, Accumulator: m.Accumulator}
	if parts := strings.SplitN(old.Fingerprint, "/", 3); len(parts) == 3 {
		old.shape, old.Fingerprint = parts[1], parts[2]
	}
	return old
}

// Decode reads the accumulator into a pointer to a type of the shape that it was stored with.
func (o *Old) Decode(acc any) error {
	pointer := reflect.ValueOf(acc)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("read old accumulator: got a %T, and need a pointer to fill in", acc)
	}
	c, err := newCodec(pointer.Type().Elem())
	if err != nil {
		return fmt.Errorf("read old accumulator: %w", err)
	}
	if c.shape != o.shape {
		return fmt.Errorf("read old accumulator: it was not stored from the shape of %s: "+
			"declare the old type, with the same field names and types", pointer.Type().Elem())
	}
	return c.load(o.Accumulator, acc)
}
