package window

import (
	"slices"
	"sort"
)

// timeline is a set of things in order of their distinct end times. It is a
// sorted list cut into runs, so that input in any order costs a short move for
// each insertion, while a small set is no more than a slice. No run is empty,
// unless the whole timeline is.
type timeline[T any] struct {
	earlier *[]run[T] // nil if there is one run
	last    run[T]
}

type run[T any] []timed[T]

type timed[T any] struct {
	end   int64
	value *T
}

const maxRunLength = 256

// seek returns the place of the first end that is at least t, or that after the
// last. Runs are numbered from the earliest.
func (l *timeline[T]) seek(t int64) (r *run[T], number, i int) {
	r = &l.last
	if l.earlier != nil {
		runs := *l.earlier
		number = sort.Search(len(runs), func(n int) bool { return runs[n][len(runs[n])-1].end >= t })
		if number < len(runs) {
			r = &runs[number]
		}
	}
	// This search is for every event, and has no branch that is hard to predict.
	things := *r
	for n := len(things); n > 0; n /= 2 {
		step := 0
		if things[i+(n-1)/2].end < t {
			step = n - n/2
		}
		i += step
	}
	return r, number, i
}

// after returns the first thing that ends after t, or nil.
func (l *timeline[T]) after(t int64) *T {
	if r, _, i := l.seek(t + 1); i < len(*r) && t != Never {
		return (*r)[i].value
	}
	return nil
}

func (l *timeline[T]) first() *T {
	switch {
	case l.earlier != nil:
		return (*l.earlier)[0][0].value
	case len(l.last) > 0:
		return l.last[0].value
	}
	return nil
}

func (l *timeline[T]) insert(end int64, thing *T) {
	r, number, i := l.seek(end)
	things := slices.Insert(*r, i, timed[T]{end, thing})
	*r = things
	if len(things) <= maxRunLength {
		return
	}
	if l.earlier == nil {
		l.earlier = new([]run[T])
	}
	half := len(things) / 2
	*r = slices.Clone(things[half:])
	*l.earlier = slices.Insert(*l.earlier, number, slices.Clone(things[:half]))
}

// move changes an end, which must not pass another.
func (l *timeline[T]) move(from, to int64) {
	r, _, i := l.seek(from)
	(*r)[i].end = to
}

func (l *timeline[T]) remove(end int64) {
	r, number, i := l.seek(end)
	*r = slices.Delete(*r, i, i+1)
	if len(*r) > 0 || l.earlier == nil {
		return
	}
	if r == &l.last {
		number--
		l.last = (*l.earlier)[number]
	}
	*l.earlier = slices.Delete(*l.earlier, number, number+1)
	if len(*l.earlier) == 0 {
		l.earlier = nil
	}
}

func (l *timeline[T]) all(yield func(*T) bool) {
	if l.earlier != nil {
		for _, r := range *l.earlier {
			if !r.all(yield) {
				return
			}
		}
	}
	l.last.all(yield)
}

func (r run[T]) all(yield func(*T) bool) bool {
	for _, t := range r {
		if !yield(t.value) {
			return false
		}
	}
	return true
}
