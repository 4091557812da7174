package engine_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// The model follows docs/time.md in the plainest way, to judge the engine. It
// keeps every window apart, calls the plugin at once, and visits every
// multiple of a unit on the arrival clock, and the nanosecond after it. So all
// times must be small multiples of that unit.

const (
	minusInfinity = math.MinInt64
	infinity      = math.MaxInt64
)

type model struct {
	p        *spec.Pipeline
	o        engine.Options
	unit     int64
	calendar func(t int64) span // for calendar windows

	w, output         int64
	clock, lastRecord int64
	greatest          int64
	newest            int64  // the greatest time in any record
	missing           []span // times for which records may be missing
	started           bool
	ended             []bool
	partitions        map[partitionID]*modelPartition
	windows           []*modelWindow
	sent              bool // in this step

	latest map[string][]int64 // with scope: key, the greatest time of each key in each source
	ids    []abi.Output       // the events whose ids have been noted

	counts engine.Counts
	lines  []string
}

type partitionID struct {
	source int
	name   string
}

// unspoken is the name under which a source without partitions is waited for.
const unspoken = "\x00"

type modelPartition struct {
	watermark, arrival int64
	listed             bool
}

type span struct{ start, end int64 }

type modelWindow struct {
	span
	key            string
	pieces         map[int64]*piece // by the start of their pane
	fired, changed bool
	corrected      bool // and late.coalesce holds that back
	revision       uint64
	replaces       []span
}

type piece struct {
	acc    []byte
	failed bool
}

func newModel(p *spec.Pipeline, o engine.Options, unit int64) *model {
	own := *p
	if !o.Arrival {
		own.Emit.Early, own.Watermark.MaxFuture = 0, 0
	}
	if !o.Arrival || !slices.ContainsFunc(p.Sources, func(s spec.Source) bool { return s.Stream != "" }) {
		w := &own.Watermark
		w.IdleTimeout, w.AdvanceOnSilence, w.MaxWait, w.Interval = 0, 0, 0, 0
	}
	m := &model{
		latest: map[string][]int64{},
		p:      &own, o: o, unit: unit, newest: minusInfinity,
		w: minusInfinity, output: minusInfinity, greatest: minusInfinity, lastRecord: minusInfinity,
		ended: make([]bool, len(p.Sources)), partitions: map[partitionID]*modelPartition{},
	}
	for i := range p.Sources {
		names := p.Watermark.Partitions
		if m.upstream(i) || p.Watermark.PartitionBy.Kind == spec.ByNone {
			names = []string{""}
		} else if len(names) == 0 {
			names = []string{unspoken}
		}
		for _, name := range names {
			m.partitions[partitionID{i, name}] = &modelPartition{watermark: minusInfinity, listed: true}
		}
	}
	return m
}

func (m *model) upstream(source int) bool { return m.p.Sources[source].Pipeline != "" }

func (m *model) allowedW() int64 {
	if !slices.Contains(m.ended, false) {
		return infinity
	}
	rules := m.p.Watermark
	w, ceiling, anyAwake := int64(infinity), int64(infinity), false
	for id, p := range m.partitions {
		if m.upstream(id.source) {
			ceiling, anyAwake = min(ceiling, p.watermark), true
		} else if rules.IdleTimeout == 0 || m.clock < p.arrival+int64(rules.IdleTimeout) {
			w, anyAwake = min(w, p.watermark), true
		}
	}
	if !anyAwake {
		w = m.greatest
	}
	if rules.AdvanceOnSilence > 0 && m.greatest != minusInfinity && m.clock-m.lastRecord >= int64(rules.AdvanceOnSilence) {
		w = max(w, m.greatest+m.clock-m.lastRecord)
	}
	if rules.MaxWait > 0 && m.started {
		w = max(w, m.clock-int64(rules.MaxWait))
	}
	return min(w, ceiling)
}

// watermark returns the watermark that a key's windows go by.
func (m *model) watermark(key string) int64 {
	if latest := m.latest[key]; latest != nil && slices.Min(latest) != minusInfinity {
		return max(m.w, slices.Min(latest)-int64(m.p.Watermark.Lag))
	}
	return m.w
}

func (m *model) reached(key string, t int64) bool {
	w := m.watermark(key)
	return w > t || w == t && m.p.Window.Type != spec.Session
}

func (m *model) expired(key string, end int64) bool {
	return m.reached(key, end+int64(m.p.Late.Allowed))
}

func (m *model) due(key string, end int64) bool {
	if m.p.Emit.Final {
		return m.expired(key, end)
	}
	return m.reached(key, end)
}

// greatestOf returns the time after which a key gets no empty window at the end of the input.
func (m *model) greatestOf(key string) int64 {
	if m.p.Watermark.PerKey {
		return slices.Max(m.latest[key])
	}
	return m.newest
}

func (m *model) step(move, corrections, early bool) {
	if move || !slices.Contains(m.ended, false) {
		m.w = max(m.w, m.allowedW())
	}
	slices.SortFunc(m.windows, func(a, b *modelWindow) int {
		return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.start, b.start), cmp.Compare(a.key, b.key))
	})
	for _, w := range m.windows {
		if w.corrected && m.expired(w.key, w.end) {
			m.fire(w, abi.Late)
		}
	}
	for _, w := range m.windows {
		if !w.fired && m.due(w.key, w.end) && (m.w != infinity || len(w.pieces) > 0 || w.start <= m.greatestOf(w.key)) {
			w.fired = true
			m.fire(w, abi.OnTime)
		}
	}
	m.windows = slices.DeleteFunc(m.windows, func(w *modelWindow) bool { return m.expired(w.key, w.end) })
	for _, w := range m.windows {
		if corrections && w.corrected {
			m.fire(w, abi.Late)
		}
	}
	for _, w := range m.windows {
		if early && w.changed && !w.fired {
			m.fire(w, abi.Early)
		}
	}
	before := m.output
	m.output = m.w
	if m.w != minusInfinity && m.w != infinity {
		m.output -= int64(m.p.Late.Allowed)
		if m.p.Window.Type == spec.Session {
			m.output--
		}
	}
	if m.o.SendWatermarks && (m.sent && !m.p.Watermark.PerKey || m.crosses(before, m.output)) {
		until, partial := m.partialUntil()
		m.lines = append(m.lines, fmt.Sprint("progress ", m.output, partial, until))
	}
	m.sent = false
}

func (m *model) crosses(from, to int64) bool {
	if from == minusInfinity || to == infinity {
		return from != to
	}
	if m.calendar != nil {
		return m.calendar(from).end <= to
	}
	for t := m.nextUnit(from); t <= to; t += m.unit {
		if m.isMessageTime(t) {
			return true
		}
	}
	return false
}

func (m *model) nextUnit(t int64) int64 { return t + m.unit - (t%m.unit+m.unit)%m.unit }

func (m *model) isMessageTime(t int64) bool {
	rules := m.p.Watermark
	if m.o.Rules == engine.FirstRules || rules.AdvanceOnSilence == 0 && rules.MaxWait == 0 {
		return m.isBoundary(t)
	}
	silence := time.Duration(infinity)
	if m.newest != minusInfinity {
		silence = time.Duration(t - m.lastEnd(m.newest+int64(m.p.Emit.Empty)))
	}
	var period time.Duration
	switch {
	case silence > time.Hour:
		period = 15 * time.Minute
	case silence > 15*time.Minute:
		period = 5 * time.Minute
	case silence > 5*time.Minute:
		period = time.Minute
	case silence > time.Minute:
		period = 30 * time.Second
	case silence > 10*time.Second:
		period = 5 * time.Second
	case silence > time.Second:
		period = time.Second
	}
	if m.p.Shards > 0 {
		period = min(period, time.Minute)
	}
	if w := m.p.Window; period <= cmp.Or(w.Slide, w.Step, w.Size, w.Gap) {
		return m.isBoundary(t)
	}
	return t%int64(period) == 0
}

// lastEnd returns the end of the last window that a lone event at t would join.
func (m *model) lastEnd(t int64) int64 {
	if m.p.Window.Type == spec.Session {
		return t + int64(m.p.Window.Gap)
	}
	start := m.nextUnit(t) - m.unit
	if m.calendar != nil {
		return m.calendar(start).end
	}
	for !m.isStart(start) {
		start -= m.unit
	}
	return start + int64(m.p.Window.Size)
}

// incomplete returns the times for which records may be missing, but for those after Until.
func (m *model) incomplete() []span {
	spans := slices.DeleteFunc(slices.Clone(m.missing), func(s span) bool { return s.start >= s.end })
	if m.o.HasFrom {
		spans = append(spans, span{minusInfinity, m.o.From})
	}
	return spans
}

func (m *model) partial(w span, final bool) bool {
	if m.o.HasFrom && w.start < m.o.From || m.o.HasUntil && w.end > m.o.Until {
		return true
	}
	if m.o.Rules == engine.FirstRules {
		return false
	}
	expires := w.end + int64(m.p.Watermark.Lag+m.p.Late.Allowed)
	if m.p.Window.Type == spec.Session {
		w, expires = span{w.start - int64(m.p.Window.Gap), w.end + 1}, expires+1
	}
	return m.o.HasUntil && !final && expires > m.o.Until ||
		slices.ContainsFunc(m.incomplete(), func(s span) bool { return s.start < w.end && w.start < s.end })
}

func (m *model) partialUntil() (until int64, partial bool) {
	until = minusInfinity
	if m.o.HasFrom {
		until = m.o.From
	}
	reached := int64(minusInfinity) // by the spans that begin before the output watermark, and those that they touch
	for _, s := range slices.SortedFunc(slices.Values(m.missing), func(a, b span) int { return cmp.Compare(a.start, b.start) }) {
		begun := s.start < m.output || s.start == m.output && m.p.Window.Type == spec.Session
		if s.start < s.end && (begun || reached != minusInfinity && s.start <= reached) {
			reached = max(reached, s.end)
		}
	}
	until = max(until, reached)
	switch {
	case m.o.Rules == engine.FirstRules || until == minusInfinity:
		return 0, false
	case until == infinity:
		return until, true
	}
	return m.lastEnd(until - 1), true
}

func (m *model) isBoundary(t int64) bool {
	if m.p.Window.Type == spec.Session {
		return t%int64(m.p.Window.Gap) == 0
	}
	if w := m.p.Window; w.Type == spec.Cumulative {
		return (t-int64(w.Offset))%int64(w.Step) == 0
	}
	return m.isStart(t) || m.isStart(t-int64(m.p.Window.Size))
}

func (m *model) isStart(t int64) bool {
	w := m.p.Window
	return (t-int64(w.Offset))%int64(cmp.Or(w.Slide, w.Size)) == 0
}

func merged(pieces ...*piece) *piece {
	if len(pieces) == 0 {
		return &piece{}
	}
	if len(pieces) == 1 {
		return pieces[0]
	}
	var parts [][]byte
	for _, p := range pieces {
		if p.failed {
			return p
		}
		parts = append(parts, p.acc)
	}
	acc, ok := tracer.merge(nil, parts)
	return &piece{acc, !ok}
}

func (m *model) fire(w *modelWindow, timing abi.Timing) {
	w.changed, w.corrected = false, false
	var pieces []*piece
	for _, start := range slices.Sorted(maps.Keys(w.pieces)) {
		pieces = append(pieces, w.pieces[start])
	}
	whole, final := merged(pieces...), m.expired(w.key, w.end)
	value, status := tracer.finish(nil,
		&abi.Window{Start: w.start, End: w.end, Timing: timing, Final: final, Key: []byte(w.key), Accumulator: whole.acc})
	switch {
	case whole.failed || status == abi.StatusFailed:
		m.counts.RejectedWindows++
		m.lines = append(m.lines, fmt.Sprintf("rejected window %q %v", w.key, w.span))
	case status == abi.StatusOK:
		partial := m.partial(w.span, final)
		m.lines = append(m.lines, resultLine(m.p, w.key, w.span, timing.String(), w.revision, final, partial, w.replaces, value))
		if len(pieces) == 0 {
			m.lines[len(m.lines)-1] += " empty"
		}
		m.counts.Results++
		w.revision++
		w.replaces, m.sent = nil, true
	}
}

func resultLine(p *spec.Pipeline, key string, s span, timing string, revision uint64, final, partial bool, replaces []span,
	value []byte) string {
	text := string(value)
	if p.Window.Overlaps() {
		// How panes are grouped is the engine's choice, but their order is not.
		text = strings.NewReplacer("(", "", ")", "").Replace(text)
	}
	return fmt.Sprintf("%q %v %s revision=%d final=%t partial=%t replaces=%v %s", key, s, timing, revision, final, partial, replaces, text)
}

func (m *model) multiple(period int64) bool { return period > 0 && m.clock%period == 0 }

func (m *model) tick(now int64) {
	rules := m.p.Watermark
	for m.o.Arrival && m.started && m.clock < now {
		if m.clock%m.unit == 0 {
			m.clock++
		} else {
			m.clock = m.nextUnit(m.clock)
		}
		maps.DeleteFunc(m.partitions, func(_ partitionID, p *modelPartition) bool {
			return !p.listed && rules.IdleTimeout > 0 && m.clock >= p.arrival+10*int64(rules.IdleTimeout)
		})
		m.step(rules.Interval == 0 || m.multiple(int64(rules.Interval)), m.multiple(int64(m.p.Late.Coalesce)),
			m.multiple(int64(m.p.Emit.Early)))
	}
}

func (m *model) arrive(at int64) {
	m.tick(at)
	if m.started || !m.o.Arrival {
		return
	}
	m.started, m.clock = true, at
	for _, p := range m.partitions {
		p.arrival = at
	}
	for m.p.Watermark.Interval > 0 && !m.multiple(int64(m.p.Watermark.Interval)) {
		m.clock -= m.unit
	}
	m.step(true, false, false)
	m.clock = at
}

func (m *model) news() { m.step(m.p.Watermark.Interval == 0, false, false) }

func (m *model) end(sources ...int) {
	if m.o.HasUntil {
		m.missing = append(m.missing, span{minusInfinity, infinity})
	}
	for _, i := range sources {
		m.ended[i] = true
		maps.DeleteFunc(m.partitions, func(id partitionID, _ *modelPartition) bool { return id.source == i })
	}
	m.news()
}

func (m *model) apply(in input) {
	switch in.Kind {
	case tickInput:
		m.tick(in.Arrival)
	case endInput:
		m.end(in.Source)
	case progressInput:
		m.arrive(in.Arrival)
		if p := m.partitions[partitionID{in.Source, ""}]; p != nil {
			if in.Partial {
				m.missing = append(m.missing, span{p.watermark, in.PartialUntil})
			}
			p.watermark = max(p.watermark, in.Watermark)
		}
		m.news()
	default:
		m.record(in)
	}
}

func (m *model) record(in input) {
	m.counts.Records++
	if in.Redriven {
		m.counts.Redriven++
	} else {
		if m.started && in.Arrival < m.clock {
			m.counts.Stragglers++
		}
		m.arrive(in.Arrival)
	}
	m.lastRecord = m.clock
	rules := m.p.Watermark
	follows := !m.upstream(in.Source) && !m.ended[in.Source]
	outputs := slices.DeleteFunc(slices.Clone(in.Outputs), func(o abi.Output) bool {
		return o.Kind > abi.KindWatermark || o.Kind == abi.KindWatermark && rules.Strategy != spec.Punctuated
	})
	if in.Kind != recordInput || follows && rules.MaxFuture > 0 &&
		slices.ContainsFunc(outputs, func(o abi.Output) bool { return o.Time > m.clock+int64(rules.MaxFuture) }) {
		m.counts.Rejected++
		m.lines = append(m.lines, fmt.Sprint("rejected ", in.Position))
		return
	}
	var events, duplicates int
	var late []int
	var lateTime, lateW int64
	for _, o := range outputs {
		m.newest = max(m.newest, o.Time)
		if o.Kind == abi.KindEvent {
			if in.Partial && m.upstream(in.Source) {
				m.missing = append(m.missing, span{o.Time, o.Time + 1})
			}
			m.counts.Events++
			if m.isDuplicate(o) {
				m.counts.Duplicates++
				duplicates++
			} else if !m.event(o) {
				m.counts.LateEvents++
				if late == nil {
					lateTime, lateW = o.Time, m.watermark(string(o.Key))
				}
				late = append(late, events)
			}
			events++
		}
		if rules.PerKey {
			m.observeKey(in, o)
		} else if follows {
			m.observe(in, o)
		}
		m.news()
	}
	switch {
	case late != nil:
		m.counts.Late++
		m.lines = append(m.lines, fmt.Sprint("late ", in.Position, lateTime, lateW, late))
	case events > duplicates:
		m.counts.Aggregated++
	default:
		m.counts.Skipped++
	}
}

func (m *model) observe(in input, o abi.Output) {
	rules := m.p.Watermark
	id := partitionID{in.Source, map[spec.PartitionKind]string{
		spec.ByPlugin: string(o.Partition), spec.BySubject: in.Subject, spec.ByHeader: in.Header,
		spec.ByToken: strings.Split(in.Subject+".", ".")[1],
	}[rules.PartitionBy.Kind]}
	delete(m.partitions, partitionID{in.Source, unspoken})
	p := m.partitions[id]
	if p == nil {
		p = &modelPartition{watermark: minusInfinity}
		m.partitions[id] = p
	}
	p.arrival = m.clock
	if rules.Strategy != spec.Punctuated || o.Kind == abi.KindWatermark {
		p.watermark = max(p.watermark, o.Time-int64(rules.Lag))
		m.greatest = max(m.greatest, p.watermark)
	}
}

func (m *model) observeKey(in input, o abi.Output) {
	if o.Kind != abi.KindEvent {
		return
	}
	key := string(o.Key)
	if m.latest[key] == nil {
		m.latest[key] = slices.Repeat([]int64{minusInfinity}, len(m.p.Sources))
	}
	m.latest[key][in.Source] = max(m.latest[key][in.Source], o.Time)
}

// isDuplicate compares an event with all earlier ones, unless no duplicate of it could join a window.
func (m *model) isDuplicate(o abi.Output) bool {
	if m.p.Dedupe == nil || len(o.ID) == 0 || m.expired(string(o.Key), m.lastEnd(o.Time+int64(m.p.Dedupe.Within))) {
		return false
	}
	m.ids = append(m.ids, o)
	return slices.ContainsFunc(m.ids[:len(m.ids)-1], func(earlier abi.Output) bool {
		return bytes.Equal(earlier.Key, o.Key) && bytes.Equal(earlier.ID, o.ID) &&
			max(earlier.Time-o.Time, o.Time-earlier.Time) <= int64(m.p.Dedupe.Within)
	})
}

// startingAt returns the windows that start at a time.
func (m *model) startingAt(start int64) (spans []span) {
	w := m.p.Window
	switch {
	case m.calendar != nil && m.calendar(start).start == start:
		return []span{m.calendar(start)}
	case m.calendar != nil || !m.isStart(start):
		return nil
	}
	for length := cmp.Or(w.Step, w.Size); length <= w.Size; length += cmp.Or(w.Step, w.Size) {
		spans = append(spans, span{start, start + int64(length)})
	}
	return spans
}

// window returns a key's window, and whether it has just been opened.
func (m *model) window(key string, s span) (w *modelWindow, opened bool) {
	if i := slices.IndexFunc(m.windows, func(w *modelWindow) bool { return w.span == s && w.key == key }); i >= 0 {
		return m.windows[i], false
	}
	w = &modelWindow{span: s, key: key, pieces: map[int64]*piece{}}
	m.windows = append(m.windows, w)
	return w, true
}

func (m *model) event(o abi.Output) (taken bool) {
	if m.p.Window.Type == spec.Session {
		return m.sessionEvent(o)
	}
	var spans []span
	var pane int64
	if m.calendar != nil {
		spans = []span{m.calendar(o.Time)}
	} else {
		for start := o.Time - int64(m.p.Window.Size) + m.unit; start <= o.Time; start += m.unit {
			spans = append(spans, slices.DeleteFunc(m.startingAt(start), func(s span) bool { return s.end <= o.Time })...)
		}
		for pane = o.Time; !m.isBoundary(pane); {
			pane -= m.unit
		}
	}
	key := string(o.Key)
	for _, s := range spans {
		if !m.expired(key, s.end) {
			w, _ := m.window(key, s)
			m.add(w, pane, o)
			taken = true
		}
	}
	if taken && m.expired(key, spans[0].end) {
		m.counts.PartlyLateEvents++
	}
	for start := o.Time + m.unit; taken && start <= o.Time+int64(m.p.Emit.Empty); start += m.unit {
		for _, s := range m.startingAt(start) {
			if w, opened := m.window(key, s); opened {
				m.change(w)
			}
		}
	}
	return taken
}

func (m *model) sessionEvent(o abi.Output) bool {
	own := span{o.Time, o.Time + int64(m.p.Window.Gap)}
	meets := func(w *modelWindow) bool { return w.key == string(o.Key) && w.start <= own.end && own.start <= w.end }
	session := &modelWindow{span: own, key: string(o.Key), pieces: map[int64]*piece{}}
	var pieces []*piece
	var met *modelWindow
	for _, w := range m.windows {
		if meets(w) {
			session.span = span{min(session.start, w.start), max(session.end, w.end)}
			session.replaces = append(session.replaces, w.replaces...)
			if w.revision > 0 {
				session.replaces = append(session.replaces, w.span)
			}
			pieces, met = append(pieces, w.pieces[0]), w
		}
	}
	if m.expired(session.key, session.end) || m.p.Dedupe != nil && len(o.ID) > 0 && m.expired(session.key, own.end) {
		return false
	}
	if met != nil && met.span == session.span {
		session = met
	} else if met != nil {
		session.pieces[0] = merged(pieces...)
	}
	m.windows = append(slices.DeleteFunc(m.windows, meets), session)
	m.add(session, 0, o)
	return true
}

func (m *model) add(w *modelWindow, pane int64, o abi.Output) {
	p := cmp.Or(w.pieces[pane], &piece{})
	if !p.failed {
		acc, ok := tracer.add(bytes.Clone(p.acc), &abi.Value{Time: o.Time, Ordinal: m.counts.Events, Bytes: o.Value})
		p = &piece{acc, !ok}
	}
	w.pieces[pane], w.changed = p, true
	m.change(w)
}

// change corrects a window that is past its time to fire.
func (m *model) change(w *modelWindow) {
	w.fired = m.due(w.key, w.end)
	w.corrected = w.fired
	if w.fired && m.p.Late.Coalesce == 0 {
		m.fire(w, abi.Late)
	}
}
