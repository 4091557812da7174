package window

import (
	"cmp"
	"slices"
)

func (f *fixed[A]) Nearest(fired, waiting int) (spans []Span) {
	w := f.nextWindow(f.Horizon.Expired, &f.panes)
	if w.End != Never && w.End <= f.Horizon.Fired {
		slide := f.grid.first(w.End).End - w.End
		if skipped := (f.Horizon.Fired-w.End)/max(slide, 1) - int64(fired); skipped >= 0 {
			w = f.nextWindow(w.End+skipped*slide, &f.panes)
		}
	}
	for ; w.End != Never && w.End <= f.Horizon.Fired && len(spans) < fired; w = f.nextWindow(w.End, &f.panes) {
		spans = append(spans, w)
	}
	for w = f.fires; w.End != Never && waiting > 0; w, waiting = f.nextWindow(w.End, &f.panes), waiting-1 {
		spans = append(spans, w)
	}
	return spans
}

func (s *sessions[A]) Nearest(fired, waiting int) (spans []Span) {
	if t := &s.fireTimers; t.count > 0 && waiting > 0 {
		spans, waiting = append(spans, t.first.Span), waiting-1
	}
	for _, w := range slices.Concat(s.fired[:min(fired, len(s.fired))], s.waiting[:min(waiting, len(s.waiting))]) {
		spans = append(spans, w.value.Span)
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) })
	return slices.Compact(spans)
}
