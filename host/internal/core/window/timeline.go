package window

import (
	"slices"
	"sort"
)

// timeline is a set of values in order of their end times, which are distinct. It is a sorted list split into
// runs, so an insertion anywhere moves only one run, and a small set is just a slice. No run is empty, unless
// the whole timeline is.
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

// seek finds the first end that is at least t, or the place after the last end. It returns the run, its number
// counted from the earliest, and the index in it.
func (l *timeline[T]) seek(t int64) (r *run[T], number, i int) {
	r = &l.last
	if l.earlier != nil {
		runs := *l.earlier
		number = sort.Search(len(runs), func(n int) bool { return runs[n][len(runs[n])-1].end >= t })
		if number < len(runs) {
			r = &runs[number]
		}
	}
	// This search runs for every event, so it is written without a branch that is hard to predict.
	values := *r
	for n := len(values); n > 0; n /= 2 {
		step := 0
		if values[i+(n-1)/2].end < t {
			step = n - n/2
		}
		i += step
	}
	return r, number, i
}

// after returns the first value that ends after t, or nil.
func (l *timeline[T]) after(t int64) *T {
	if r, _, i := l.seek(t + 1); i < len(*r) && t != Never {
		return (*r)[i].value
	}
	return nil
}

// at returns the value that ends at a time, or nil.
func (l *timeline[T]) at(end int64) *T {
	if r, _, i := l.seek(end); i < len(*r) && (*r)[i].end == end {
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

func (l *timeline[T]) insert(end int64, value *T) {
	r, number, i := l.seek(end)
	values := slices.Insert(*r, i, timed[T]{end, value})
	*r = values
	if len(values) <= maxRunLength {
		return
	}
	if l.earlier == nil {
		l.earlier = new([]run[T])
	}
	half := len(values) / 2
	*r = slices.Clone(values[half:])
	*l.earlier = slices.Insert(*l.earlier, number, slices.Clone(values[:half]))
}

// twoAfter returns the first two values that end after t, or nil for those that are missing. The caller may change the first one's end,
// as long as that passes no other. Removing the second does not move the first.
func (l *timeline[T]) twoAfter(t int64) (first *timed[T], second *T) {
	r, _, i := l.seek(t + 1)
	switch {
	case i == len(*r) || t == Never:
		return nil, nil
	case i+1 < len(*r):
		return &(*r)[i], (*r)[i+1].value
	case r == &l.last:
		return &(*r)[i], nil
	}
	return &(*r)[i], l.after((*r)[i].end)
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
