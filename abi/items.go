package abi

// Reply answers one item of a request.
type Reply struct {
	Status Status
	Body   []byte
	// Pointer is the JSON Pointer of the config value that made configure
	// fail. It is left off the wire when empty.
	Pointer []byte
	// Position is the place of the fault within that value, if it is a string.
	// It counts bytes from 1, and is 0 if the value is at fault as a whole.
	Position uint32
}

// Append adds r to dst as one frame.
func (r *Reply) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = AppendFrame(append(dst, byte(r.Status)), r.Body)
	if len(r.Pointer) > 0 {
		dst = AppendFrame(dst, r.Pointer)
		if r.Position > 0 {
			dst = le.AppendUint32(dst, r.Position)
		}
	}
	return End(dst, mark)
}

// Decode reads r from a frame's contents.
func (r *Reply) Decode(b []byte) (ok bool) {
	if len(b) < 1 {
		return false
	}
	r.Status = Status(b[0])
	r.Body, b, ok = Next(b[1:])
	r.Pointer, b, _ = Next(b)
	r.Position = 0
	if len(r.Pointer) > 0 && len(b) >= 4 {
		r.Position = le.Uint32(b)
	}
	return ok
}

// Description is the one frame in the body of the reply to describe.
type Description struct {
	Version  uint32
	Features Feature
	Name     []byte
}

// Append adds d to dst as one frame.
func (d *Description) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = le.AppendUint32(le.AppendUint32(dst, d.Version), uint32(d.Features))
	return End(AppendFrame(dst, d.Name), mark)
}

// Decode reads d from a frame's contents.
func (d *Description) Decode(b []byte) bool {
	if len(b) < 8 {
		return false
	}
	d.Version, d.Features = le.Uint32(b), Feature(le.Uint32(b[4:]))
	return readFields(b[8:], &d.Name)
}

// Config is the item of a configure request.
type Config struct {
	Settings Setting
	JSON     []byte
}

// Append adds c to dst as one frame.
func (c *Config) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(le.AppendUint32(dst, uint32(c.Settings)), c.JSON), mark)
}

// Decode reads c from a frame's contents.
func (c *Config) Decode(b []byte) bool {
	if len(b) < 4 {
		return false
	}
	c.Settings = Setting(le.Uint32(b))
	return readFields(b[4:], &c.JSON)
}

// Configured is the one frame in the body of the reply to configure.
type Configured struct {
	Fingerprint []byte // equal fingerprints promise that keys and accumulators mean the same
	Summary     []byte // one sentence on what the plugin computes

	// These are left off the wire when they are all empty.
	ListsFields bool   // Fields names every field of the payload that the plugin reads
	Fields      []byte // a list of Field frames
	Warnings    []byte // a list of Warning frames
	GivesIDs    bool   // its events have ids
	Tables      []byte // a list of Lookup frames: each table that it uses, with the payload's field that is the key, or none
}

// Append adds c to dst as one frame.
func (c *Configured) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = AppendFrame(AppendFrame(dst, c.Fingerprint), c.Summary)
	if flags := flag(c.ListsFields) | flag(c.GivesIDs)<<1; flags != 0 || len(c.Fields)+len(c.Warnings)+len(c.Tables) > 0 {
		dst = appendOptional(AppendFrame(AppendFrame(append(dst, flags), c.Fields), c.Warnings), c.Tables)
	}
	return End(dst, mark)
}

// Decode reads c from a frame's contents.
func (c *Configured) Decode(b []byte) bool {
	*c = Configured{}
	if !readFields(b, &c.Fingerprint, &c.Summary) {
		return false
	}
	var listed, warnings []byte
	if rest := b[8+len(c.Fingerprint)+len(c.Summary):]; len(rest) > 0 && readFields(rest[1:], &listed, &warnings) {
		c.ListsFields, c.Fields, c.Warnings = rest[0]&1 != 0, listed, warnings
		c.GivesIDs = rest[0]&2 != 0
		c.Tables, _, _ = Next(rest[9+len(listed)+len(warnings):])
	}
	return true
}

// Field is a field of the payload that a plugin reads.
type Field struct {
	Uses Use
	Name []byte // as the header of a CSV file would spell it
}

// Append adds f to dst as one frame.
func (f *Field) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(le.AppendUint32(dst, uint32(f.Uses)), f.Name), mark)
}

// Decode reads f from a frame's contents.
func (f *Field) Decode(b []byte) bool {
	if len(b) < 4 {
		return false
	}
	f.Uses = Use(le.Uint32(b))
	return readFields(b[4:], &f.Name)
}

// Warning is a doubt about a config that the plugin accepts.
type Warning struct {
	Message []byte
	Pointer []byte // the JSON Pointer of the value that it is about
}

// Append adds w to dst as one frame.
func (w *Warning) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(AppendFrame(dst, w.Message), w.Pointer), mark)
}

// Decode reads w from a frame's contents.
func (w *Warning) Decode(b []byte) bool {
	return readFields(b, &w.Message, &w.Pointer)
}

// Record is an item of an extract request.
type Record struct {
	HasArrival bool
	HasTime    bool
	Arrival    int64 // when the broker stored the record
	Time       int64 // the event time that an upstream pipeline gave it
	Source     []byte
	Subject    []byte
	Headers    []byte // a list of Header frames
	Payload    []byte
	Rows       []byte // a list of Row frames; it is left off the wire when empty
}

// Append adds r to dst as one frame.
func (r *Record) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = append(dst, flag(r.HasArrival)|flag(r.HasTime)<<1)
	dst = le.AppendUint64(le.AppendUint64(dst, uint64(r.Arrival)), uint64(r.Time))
	dst = AppendFrame(AppendFrame(dst, r.Source), r.Subject)
	return End(appendOptional(AppendFrame(AppendFrame(dst, r.Headers), r.Payload), r.Rows), mark)
}

// Decode reads r from a frame's contents.
func (r *Record) Decode(b []byte) bool {
	source := fieldEnd(b, 17)
	subject := fieldEnd(b, source)
	headers := fieldEnd(b, subject)
	payload := fieldEnd(b, headers)
	if payload > int64(len(b)) {
		return false
	}
	r.HasArrival, r.HasTime = b[0]&1 != 0, b[0]&2 != 0
	r.Arrival, r.Time = int64(le.Uint64(b[1:])), int64(le.Uint64(b[9:]))
	r.Source, r.Subject = fieldContents(b, 17, source), fieldContents(b, source, subject)
	r.Headers, r.Payload = fieldContents(b, subject, headers), fieldContents(b, headers, payload)
	if payload < int64(len(b)) || r.Rows != nil {
		r.Rows, _, _ = Next(b[payload:])
	}
	return true
}

func appendOptional(dst, field []byte) []byte {
	if len(field) == 0 {
		return dst
	}
	return AppendFrame(dst, field)
}

// Header is one header of a record. A name with several values appears once for each.
type Header struct {
	Name, Value []byte
}

// Append adds h to dst as one frame.
func (h *Header) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(AppendFrame(dst, h.Name), h.Value), mark)
}

// Decode reads h from a frame's contents.
func (h *Header) Decode(b []byte) bool {
	return readFields(b, &h.Name, &h.Value)
}

// Output is one frame in the body of the reply for a record.
type Output struct {
	Kind      Kind
	Time      int64
	Key       []byte
	Partition []byte
	Value     []byte
	ID        []byte // tells an event from its duplicates; it is left off the wire when empty
}

// Append adds o to dst as one frame.
func (o *Output) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = le.AppendUint64(append(dst, byte(o.Kind)), uint64(o.Time))
	return End(appendOptional(AppendFrame(AppendFrame(AppendFrame(dst, o.Key), o.Partition), o.Value), o.ID), mark)
}

// Decode reads o from a frame's contents.
func (o *Output) Decode(b []byte) bool {
	key := fieldEnd(b, 9)
	partition := fieldEnd(b, key)
	value := fieldEnd(b, partition)
	if value > int64(len(b)) {
		return false
	}
	o.Kind, o.Time = Kind(b[0]), int64(le.Uint64(b[1:]))
	o.Key, o.Partition, o.Value = fieldContents(b, 9, key), fieldContents(b, key, partition), fieldContents(b, partition, value)
	o.ID = nil
	if value < int64(len(b)) {
		o.ID, _, _ = Next(b[value:])
	}
	return true
}

// Group is an item of an add request.
type Group struct {
	Accumulator []byte // empty for a new window
	Values      []byte // a list of Value frames, in order of ordinal
}

// Append adds g to dst as one frame.
func (g *Group) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(AppendFrame(dst, g.Accumulator), g.Values), mark)
}

// Decode reads g from a frame's contents.
func (g *Group) Decode(b []byte) bool {
	accumulator := fieldEnd(b, 0)
	values := fieldEnd(b, accumulator)
	if values > int64(len(b)) {
		return false
	}
	g.Accumulator, g.Values = fieldContents(b, 0, accumulator), fieldContents(b, accumulator, values)
	return true
}

// Value is an event on its way into an accumulator.
type Value struct {
	Time    int64
	Ordinal uint64 // the event's place in the pipeline's input
	Bytes   []byte
}

// Append adds v to dst as one frame.
func (v *Value) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = le.AppendUint64(le.AppendUint64(dst, uint64(v.Time)), v.Ordinal)
	return End(AppendFrame(dst, v.Bytes), mark)
}

// Decode reads v from a frame's contents.
func (v *Value) Decode(b []byte) bool {
	if len(b) < 16 {
		return false
	}
	v.Time, v.Ordinal = int64(le.Uint64(b)), le.Uint64(b[8:])
	return readFields(b[16:], &v.Bytes)
}

// Merge is an item of a merge request.
type Merge struct {
	Accumulators []byte // a list of frames, each holding one accumulator, earliest first
}

// Append adds m to dst as one frame.
func (m *Merge) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(dst, m.Accumulators), mark)
}

// Decode reads m from a frame's contents.
func (m *Merge) Decode(b []byte) bool {
	accumulators := fieldEnd(b, 0)
	if accumulators > int64(len(b)) {
		return false
	}
	m.Accumulators = fieldContents(b, 0, accumulators)
	return true
}

// Window is an item of a finish request.
type Window struct {
	Start, End  int64
	Timing      Timing
	Final       bool
	Key         []byte
	Accumulator []byte
}

// Append adds w to dst as one frame.
func (w *Window) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = le.AppendUint64(le.AppendUint64(dst, uint64(w.Start)), uint64(w.End))
	dst = append(dst, byte(w.Timing), flag(w.Final))
	return End(AppendFrame(AppendFrame(dst, w.Key), w.Accumulator), mark)
}

// Decode reads w from a frame's contents.
func (w *Window) Decode(b []byte) bool {
	key := fieldEnd(b, 18)
	accumulator := fieldEnd(b, key)
	if accumulator > int64(len(b)) {
		return false
	}
	w.Start, w.End = int64(le.Uint64(b)), int64(le.Uint64(b[8:]))
	w.Timing, w.Final = Timing(b[16]), b[17]&1 != 0
	w.Key, w.Accumulator = fieldContents(b, 18, key), fieldContents(b, key, accumulator)
	return true
}

// Migration is an item of a migrate request or, without an accumulator, of a diff request.
type Migration struct {
	Fingerprint []byte // under which the accumulator was written
	Config      []byte // likewise
	Accumulator []byte
}

// Append adds m to dst as one frame.
func (m *Migration) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(AppendFrame(AppendFrame(dst, m.Fingerprint), m.Config), m.Accumulator), mark)
}

// Decode reads m from a frame's contents.
func (m *Migration) Decode(b []byte) bool {
	return readFields(b, &m.Fingerprint, &m.Config, &m.Accumulator)
}

// Hold is an item of a hold request. It is one step on an accumulator that the instance keeps decoded between calls.
type Hold struct {
	Number uint64 // names the accumulator; the host takes a new one for each StepLoad
	Step   Step
	Values []byte // a list of Value frames, in order of ordinal
	Data   []byte // as Step says
}

// Append adds h to dst as one frame.
func (h *Hold) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	dst = append(le.AppendUint64(dst, h.Number), byte(h.Step))
	return End(AppendFrame(AppendFrame(dst, h.Values), h.Data), mark)
}

// Decode reads h from a frame's contents.
func (h *Hold) Decode(b []byte) bool {
	if len(b) < 9 {
		return false
	}
	h.Number, h.Step = le.Uint64(b), Step(b[8])
	return readFields(b[9:], &h.Values, &h.Data)
}
