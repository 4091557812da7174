package window

import "slices"

// timeline is a set of things in order of their distinct end times. It is a
// sorted list cut into runs, none empty, so that input in any order costs a
// short move for each insertion while a small set is hardly more than a slice.
type timeline[T any] struct{ runs [][]timed[T] }

type timed[T any] struct {
	end   int64
	thing *T
}

const longestRun = 256

// seek returns the place of the first end that is at least t. That is one past
// the last thing if there is none. The timeline must not be empty.
func (l *timeline[T]) seek(t int64) (run, i int) {
	for high := len(l.runs) - 1; run < high; {
		if mid := (run + high) / 2; l.runs[mid][len(l.runs[mid])-1].end < t {
			run = mid + 1
		} else {
			high = mid
		}
	}
	things := l.runs[run]
	for high := len(things); i < high; {
		if mid := (i + high) / 2; things[mid].end < t {
			i = mid + 1
		} else {
			high = mid
		}
	}
	return run, i
}

// after returns the first thing that ends after t, or nil.
func (l *timeline[T]) after(t int64) *T {
	if len(l.runs) == 0 || t == Never {
		return nil
	}
	if run, i := l.seek(t + 1); i < len(l.runs[run]) {
		return l.runs[run][i].thing
	}
	return nil
}

func (l *timeline[T]) first() *T {
	if len(l.runs) == 0 {
		return nil
	}
	return l.runs[0][0].thing
}

func (l *timeline[T]) insert(end int64, thing *T) {
	if len(l.runs) == 0 {
		l.runs = [][]timed[T]{{{end, thing}}}
		return
	}
	run, i := l.seek(end)
	things := slices.Insert(l.runs[run], i, timed[T]{end, thing})
	l.runs[run] = things
	if len(things) > longestRun {
		half := len(things) / 2
		l.runs[run] = slices.Clone(things[:half])
		l.runs = slices.Insert(l.runs, run+1, slices.Clone(things[half:]))
	}
}

// move changes an end, which must not pass another.
func (l *timeline[T]) move(from, to int64) {
	run, i := l.seek(from)
	l.runs[run][i].end = to
}

func (l *timeline[T]) remove(end int64) {
	run, i := l.seek(end)
	if l.runs[run] = slices.Delete(l.runs[run], i, i+1); len(l.runs[run]) == 0 {
		l.runs = slices.Delete(l.runs, run, run+1)
	}
}

func (l *timeline[T]) all(yield func(*T) bool) {
	for _, run := range l.runs {
		for _, t := range run {
			if !yield(t.thing) {
				return
			}
		}
	}
}
