package sdk

import (
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// codec reads and writes the values of one type. Checkpoints hold its bytes, so this format must never change:
//
//	bool, uint       a varint
//	int              a zigzag varint
//	float            eight bytes, little-endian
//	string           a length, then the bytes
//	array, struct    the parts in order; bytes in an array or slice as they are
//	pointer          0 for nil, or 1 and the value
//	slice, map       0 for nil, or the length plus 1 and the entries; a map's sorted by their bytes
//	own methods      a length, then what they gave
//
// A pointer, slice or map that has been stored before is written as nil, and
// a list of links follows the whole value; see sharing.go.
//
// Equal values give equal bytes, and reading gives back an equal value that
// shares no memory with those bytes. The bytes do not describe the type, so
// shape and ownTypes do, and go into the fingerprint.
type codec struct {
	kind          reflect.Kind // Invalid for a type with its own methods
	parts         []*codec     // the fields; or the key, if any, and the element
	goType        reflect.Type
	path          string // from the outermost value, as in .Index[]
	hasReferences bool   // it is or holds a pointer, a slice or a map

	// Only the outermost codec has these.
	shape    string
	ownTypes string // the names of the types with their own methods, which shape leaves out
}

var errWrongType = errors.New("the bytes were not stored from this type")

func newCodec(t reflect.Type) (*codec, error) {
	p := planner{}
	c, err := p.plan(t, "")
	if err != nil {
		return nil, err
	}
	c.shape, c.ownTypes = hash(p.shape), p.ownTypes
	return c, nil
}

// planner builds the codec of a type, and the text whose hash is the type's shape.
type planner struct {
	open     []reflect.Type // the types that hold the current one
	codecs   []*codec       // the codecs of those types
	shape    []byte
	ownTypes string
}

func (p *planner) plan(t reflect.Type, path string) (*codec, error) {
	if i := slices.Index(p.open, t); i >= 0 {
		p.shape = append(p.shape, "^"+strconv.Itoa(i)...)
		p.codecs[i].hasReferences = true // a type can contain itself only through a reference
		return p.codecs[i], nil
	}
	c := &codec{kind: t.Kind(), goType: t, path: path}
	if storesItself(t) {
		c.kind, p.shape = reflect.Invalid, append(p.shape, "binary"...)
		p.ownTypes += ownTypeName(t) + ";"
		return c, nil
	}
	p.shape = append(p.shape, t.Kind().String()+"("...)
	var parts []reflect.StructField
	switch t.Kind() {
	case reflect.Struct:
		for i := range t.NumField() {
			parts = append(parts, t.Field(i))
		}
	case reflect.Map:
		parts = []reflect.StructField{{Type: t.Key()}, {Type: t.Elem()}}
	case reflect.Array:
		parts = []reflect.StructField{{Name: strconv.Itoa(t.Len()), Type: t.Elem()}}
	case reflect.Slice, reflect.Pointer:
		parts = []reflect.StructField{{Type: t.Elem()}}
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		what := "type " + t.String()
		if path != "" {
			what = "field " + strings.TrimPrefix(path, ".") + ", of " + what + ","
		}
		return nil, fmt.Errorf("%s cannot be stored: use another type, or give what holds it AppendBinary and UnmarshalBinary methods", what)
	}
	c.hasReferences = c.kind == reflect.Pointer || c.kind == reflect.Slice || c.kind == reflect.Map
	depth := len(p.open)
	p.open, p.codecs = append(p.open, t), append(p.codecs, c)
	for _, part := range parts {
		p.shape = append(p.shape, part.Name+" "...)
		inner, err := p.plan(part.Type, c.pathTo(part.Name))
		if err != nil {
			return nil, err
		}
		c.parts, c.hasReferences = append(c.parts, inner), c.hasReferences || inner.hasReferences
	}
	p.open, p.codecs, p.shape = p.open[:depth], p.codecs[:depth], append(p.shape, ')')
	return c, nil
}

func (c *codec) pathTo(part string) string {
	switch c.kind {
	case reflect.Struct:
		return c.path + "." + part
	case reflect.Pointer:
		return c.path
	}
	return c.path + "[]"
}

// ownTypeName names a type that stores itself, with the type that it may have
// its methods from. The import path is left out, so that a project can move.
func ownTypeName(t reflect.Type) string {
	if t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Anonymous {
		return t.String() + " " + ownTypeName(t.Field(0).Type)
	}
	return t.String()
}

func storesItself(t reflect.Type) bool {
	if t.Kind() == reflect.Struct && t.NumField() > 1 {
		// Methods that may come from an embedded field, such as a time.Time, would lose the other fields.
		for i := range t.NumField() {
			if f := t.Field(i); f.Anonymous && (storesItself(f.Type) || f.Type.Implements(reflect.TypeFor[encoding.BinaryUnmarshaler]())) {
				return false
			}
		}
	}
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[encoding.BinaryUnmarshaler]()) &&
		(p.Implements(reflect.TypeFor[encoding.BinaryAppender]()) || p.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()))
}

// store appends the accumulator that pointer points to.
func (c *codec) store(dst []byte, pointer any) ([]byte, error) {
	w := writer{bytes: dst}
	c.writeWithLinks(&w, pointer)
	if w.err == nil {
		w.err = w.seen.checkOverlap()
	}
	if w.err != nil {
		return nil, fmt.Errorf("write accumulator: %w", w.err)
	}
	return w.bytes, nil
}

// load overwrites the accumulator that pointer points to.
func (c *codec) load(stored []byte, pointer any) error {
	reflect.ValueOf(pointer).Elem().SetZero()
	if len(stored) == 0 {
		c.makeMaps(reflect.ValueOf(pointer).Elem())
		return nil
	}
	if err := c.decode(stored, pointer); err != nil {
		return fmt.Errorf("read accumulator: %w", err)
	}
	return nil
}

// makeMaps creates the maps of a new accumulator, so that Add need not check them for nil.
func (c *codec) makeMaps(v reflect.Value) {
	switch c.kind {
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case reflect.Struct:
		for i, part := range c.parts {
			part.makeMaps(fieldOf(v, i))
		}
	}
}

// decode fills in the zero value that pointer points to.
func (c *codec) decode(stored []byte, pointer any) error {
	v := reflect.ValueOf(pointer).Elem()
	r := reader{bytes: stored}
	c.read(&r, v)
	if r.err != nil || len(r.bytes) == 0 {
		return r.err
	}
	return c.decodeShared(stored[:len(stored)-len(r.bytes)], r.bytes, v)
}

// fieldOf returns a field that can be read and set even if it is unexported.
func fieldOf(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	if f.CanSet() {
		return f
	}
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}

type writer struct {
	bytes []byte
	err   error

	seen   references
	places uint32 // how many pointers, slices and maps have been written
	links  []byte
}

func (w *writer) uint(n uint64) { w.bytes = binary.AppendUvarint(w.bytes, n) }

// writeWithLinks writes the value that pointer points to, and then its links.
func (c *codec) writeWithLinks(w *writer, pointer any) {
	p := reflect.ValueOf(pointer)
	if c.hasReferences {
		w.seen.add(reference{start: p.Pointer(), size: uint32(c.goType.Size()), codec: c})
	}
	c.write(w, p.Elem())
	if len(w.links) > 0 {
		w.bytes = append(append(w.bytes, linksVersion), w.links...)
	}
}

func (c *codec) write(w *writer, v reflect.Value) {
	switch c.kind {
	case reflect.Bool:
		w.uint(0)
		if v.Bool() {
			w.bytes[len(w.bytes)-1] = 1
		}
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		w.bytes = binary.AppendVarint(w.bytes, v.Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		w.uint(v.Uint())
	case reflect.Float32, reflect.Float64:
		f := v.Float()
		if math.IsNaN(f) { // Wasm leaves a NaN's bits to the processor
			f = math.NaN()
		}
		w.bytes = binary.LittleEndian.AppendUint64(w.bytes, math.Float64bits(f))
	case reflect.String:
		w.uint(uint64(v.Len()))
		w.bytes = append(w.bytes, v.String()...)
	case reflect.Struct:
		for i, part := range c.parts {
			part.write(w, fieldOf(v, i))
		}
	case reflect.Array:
		c.writeElements(w, v)
	case reflect.Invalid:
		w.writeMarshaled(v.Addr().Interface())
	default:
		c.writeNullable(w, v)
	}
}

func (c *codec) writeNullable(w *writer, v reflect.Value) {
	w.places++
	switch {
	case v.IsNil(), w.linkIfSeen(c, v):
		w.uint(0)
	case c.kind == reflect.Pointer:
		w.uint(1)
		c.parts[0].write(w, v.Elem())
	case c.kind == reflect.Slice:
		w.uint(uint64(v.Len()) + 1)
		c.writeElements(w, v)
	default:
		w.uint(uint64(v.Len()) + 1)
		c.writeEntries(w, v)
	}
}

func (c *codec) writeElements(w *writer, v reflect.Value) {
	if c.parts[0].kind == reflect.Uint8 {
		w.bytes = append(w.bytes, v.Bytes()...)
		return
	}
	for i := range v.Len() {
		c.parts[0].write(w, v.Index(i))
	}
}

// writeMarshaled writes a value that has methods to store itself.
func (w *writer) writeMarshaled(value any) {
	var stored []byte
	var err error
	switch value := value.(type) {
	case encoding.BinaryAppender:
		stored, err = value.AppendBinary(w.bytes[len(w.bytes):])
	case encoding.BinaryMarshaler:
		stored, err = value.MarshalBinary()
	}
	if err != nil {
		w.err = err
	}
	var size [binary.MaxVarintLen64]byte
	w.bytes = slices.Insert(append(w.bytes, stored...), len(w.bytes), binary.AppendUvarint(size[:0], uint64(len(stored)))...)
}

// reader consumes stored bytes. Once err is set, its methods return zeros.
type reader struct {
	bytes []byte
	err   error

	links *linkReader // nil unless the value is known to have links
}

func (r *reader) fail(err error) {
	r.bytes = nil
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) uint() uint64 {
	n, size := binary.Uvarint(r.bytes)
	if size <= 0 {
		r.fail(errWrongType)
		return 0
	}
	r.bytes = r.bytes[size:]
	return n
}

func (r *reader) take(size uint64) (taken []byte) {
	if size > uint64(len(r.bytes)) {
		r.fail(errWrongType)
		return nil
	}
	taken, r.bytes = r.bytes[:size:size], r.bytes[size:]
	return taken
}

func (c *codec) read(r *reader, v reflect.Value) {
	switch c.kind {
	case reflect.Bool:
		v.SetBool(r.uint() != 0)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n := r.uint()
		v.SetInt(int64(n>>1) ^ -int64(n&1))
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		v.SetUint(r.uint())
	case reflect.Float32, reflect.Float64:
		if word := r.take(8); word != nil {
			v.SetFloat(math.Float64frombits(binary.LittleEndian.Uint64(word)))
		}
	case reflect.String:
		v.SetString(string(r.take(r.uint())))
	case reflect.Struct:
		for i, part := range c.parts {
			part.read(r, fieldOf(v, i))
		}
	case reflect.Array:
		c.readElements(r, v)
	case reflect.Invalid:
		own, _ := v.Addr().Interface().(encoding.BinaryUnmarshaler)
		if stored := r.take(r.uint()); r.err == nil {
			if err := own.UnmarshalBinary(stored); err != nil {
				r.fail(err)
			}
		}
	default:
		c.readNullable(r, v)
	}
}

func (c *codec) readNullable(r *reader, v reflect.Value) {
	switch n := r.uint(); {
	case n == 0:
		if r.links != nil {
			r.followLink(v)
		}
	case c.kind == reflect.Pointer:
		r.set(v, reflect.New(v.Type().Elem()))
		c.parts[0].read(r, v.Elem())
	case n-1 > uint64(len(r.bytes))+1 && (c.kind == reflect.Map || v.Type().Elem().Size() > 0):
		r.fail(errWrongType) // the length is damaged, and must not be allocated
	case c.kind == reflect.Slice:
		r.set(v, reflect.MakeSlice(v.Type(), int(n-1), int(n-1)))
		c.readElements(r, v)
	default:
		r.set(v, reflect.MakeMapWithSize(v.Type(), int(n-1)))
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for range n - 1 {
			key.SetZero()
			element.SetZero()
			c.parts[0].read(r, key)
			c.parts[1].read(r, element)
			v.SetMapIndex(key, element)
		}
	}
}

func (c *codec) readElements(r *reader, v reflect.Value) {
	if c.parts[0].kind == reflect.Uint8 {
		copy(v.Bytes(), r.take(uint64(v.Len())))
		return
	}
	for i := range v.Len() {
		c.parts[0].read(r, v.Index(i))
	}
}
