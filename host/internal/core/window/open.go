package window

import (
	"cmp"
	"slices"
)

// Open returns the bounds of a few open windows, for people to look at: up to
// fired that have fired and not expired, and up to waiting that are still to
// fire, the first of those among them. Its cost does not grow with the store.
func Open[A any](s Store[A], fired, waiting int) (spans []Span) {
	switch s := s.(type) {
	case *fixed[A]:
		w := s.nextWindow(s.Horizon.Expired, &s.panes)
		if w.End != Never && w.End <= s.Horizon.Fired {
			slide := s.grid.first(w.End).End - w.End
			if skipped := (s.Horizon.Fired-w.End)/max(slide, 1) - int64(fired); skipped >= 0 {
				w = s.nextWindow(w.End+skipped*slide, &s.panes)
			}
		}
		for ; w.End != Never && w.End <= s.Horizon.Fired && len(spans) < fired; w = s.nextWindow(w.End, &s.panes) {
			spans = append(spans, w)
		}
		for w = s.fires; w.End != Never && waiting > 0; w, waiting = s.nextWindow(w.End, &s.panes), waiting-1 {
			spans = append(spans, w)
		}
	case *sessions[A]:
		for _, w := range slices.Concat(s.fired[:min(fired, len(s.fired))], s.waiting[:min(waiting, len(s.waiting))]) {
			spans = append(spans, w.value.Span)
		}
		slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) })
	}
	return slices.Compact(spans)
}
