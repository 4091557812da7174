package window

import "github.com/wasmark/wasmark/abi"

// Firing asks for a window's result.
//
// The plugin may give no result, and by the time that is known the store may have moved on. So the revision is
// assigned later: the evaluator calls Send or Withhold once for each firing, in the order in which it got them.
type Firing[A any] struct {
	Span
	Key    string
	Acc    *A
	Timing abi.Timing
	Final  bool
	Empty  bool // the window holds no event of the key

	sent    *uint64 // nil if this is the window's only firing
	history *resultHistory
}

// Send assigns the next revision, and appends to dst the earlier sent sessions that this result replaces.
func (f *Firing[A]) Send(dst []Span) (revision uint64, replaces []Span) {
	if l := f.history; l != nil {
		dst, l.absorbed = appendSent(dst, l.absorbed), nil
	}
	if f.sent == nil {
		return 0, dst
	}
	*f.sent++
	return *f.sent - 1, dst
}

// Withhold says that the firing gave no result.
func (f *Firing[A]) Withhold() {
	// Keep only the absorbed sessions that were sent. Otherwise the history of a session that keeps growing and
	// never gives a result would grow without bound.
	if l := f.history; l != nil {
		l.absorbed = sentHistories(appendSent(nil, l.absorbed))
	}
}

// resultHistory records the results of a session that has fired, with the bounds that it had then, and the
// sessions that it has absorbed. A later result uses it to say which earlier results it replaces.
type resultHistory struct {
	Span
	sent     uint64
	absorbed []*resultHistory // earliest first; nil once a result has named them
}

func appendSent(dst []Span, absorbed []*resultHistory) []Span {
	for _, l := range absorbed {
		if l.sent > 0 {
			dst = append(dst, l.Span)
		} else {
			dst = appendSent(dst, l.absorbed)
		}
	}
	return dst
}

func sentHistories(spans []Span) (absorbed []*resultHistory) {
	for _, span := range spans {
		absorbed = append(absorbed, &resultHistory{Span: span, sent: 1})
	}
	return absorbed
}

// joinHistories returns the history of a session that has absorbed the next. Either may be nil.
func joinHistories(own, next *resultHistory) *resultHistory {
	switch {
	case next == nil:
		return own
	case own == nil:
		return next
	}
	return &resultHistory{absorbed: []*resultHistory{own, next}}
}

// continueHistory makes f the next firing of a session, and returns the history that the session has from then on.
func (f *Firing[A]) continueHistory(past *resultHistory) *resultHistory {
	f.history = past
	if past != nil && past.Span != f.Span {
		f.history = &resultHistory{Span: f.Span, absorbed: []*resultHistory{past}}
	} else if past == nil && !f.Final {
		f.history = &resultHistory{Span: f.Span}
	}
	if f.history != nil {
		f.sent = &f.history.sent
	}
	return f.history
}

// setHistory puts a session's history, which may be nil, into its entry.
func (e *Entry) setHistory(h *resultHistory) {
	if h != nil && h.Span == e.Span && h.sent > 0 {
		e.Sent = h.sent
	} else if h != nil {
		e.Replaces = appendSent(e.Replaces, []*resultHistory{h})
	}
}

// history returns the history in a session's entry, or nil.
func (e *Entry) history() *resultHistory {
	if e.Sent == 0 && len(e.Replaces) == 0 {
		return nil
	}
	return &resultHistory{Span: e.Span, sent: e.Sent, absorbed: sentHistories(e.Replaces)}
}
