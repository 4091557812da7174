package engine

import (
	"container/list"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/window"
)

// FailedWindow is an open window for which the plugin's add or merge has failed.
// It will be rejected in place of its result. With sliding windows the bounds
// are those of a pane, and every window that covers it will be rejected.
type FailedWindow struct {
	Key    string    `json:"key"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Reason string    `json:"reason"`
}

// ShownFailures is the most failed windows that an [Explanation] lists. While
// that many are open, further ones give no warning.
const ShownFailures = 10

// placedAccumulator is an accumulator with the key and the window that it belongs to.
type placedAccumulator struct {
	*accumulator
	window.Place
}

// failures holds the failed accumulators of a store, in the order in which they were found.
type failures struct {
	order    *list.List // of placed
	elements map[*accumulator]*list.Element
	hasNew   bool // a task has left an accumulator failed that is not in the list
}

// isNew reports whether an accumulator has failed and belongs in the list, but is not there yet.
func (f *failures) isNew(a *accumulator) bool {
	return a.failed && !a.released && f.elements[a] == nil
}

func (f *failures) add(p placedAccumulator) {
	if f.order == nil {
		f.order, f.elements = list.New(), map[*accumulator]*list.Element{}
	}
	f.elements[p.accumulator] = f.order.PushBack(p)
}

func (f *failures) remove(a *accumulator) {
	if element := f.elements[a]; element != nil {
		f.order.Remove(element)
		delete(f.elements, a)
	}
}

func (f *failures) count() int { return len(f.elements) }

// first returns the failed windows that were found first.
func (f *failures) first() (windows []FailedWindow) {
	if f.order == nil {
		return nil
	}
	for element := f.order.Front(); element != nil && len(windows) < ShownFailures; element = element.Next() {
		windows = append(windows, element.Value.(placedAccumulator).describe())
	}
	return windows
}

func (p placedAccumulator) describe() FailedWindow {
	return FailedWindow{Key: p.Key, Start: timeOrZero(p.Span.Start), End: timeOrZero(p.Span.End), Reason: string(p.data())}
}

// reportFailures records the accumulators that have failed since the last addPending, and warns of them. They
// are all in the dirty list, because an add or a merge of two sessions always follows a new value.
func (v *evaluator) reportFailures() {
	v.failures.hasNew = false
	for _, p := range v.dirty {
		if !v.failures.isNew(p.accumulator) {
			continue
		}
		v.failures.add(p)
		if v.failures.count() <= ShownFailures {
			v.out.enqueue(&Output{Kind: Warning, Reason: failureWarning(p)})
		}
	}
	v.runTasks()
}

func failureWarning(p placedAccumulator) string {
	return fmt.Sprintf("the events of key %q in [%s, %s) will give no result, because the plugin failed in %s. "+
		"Fix the plugin or raise the limit that it met, which saves later windows. "+
		"To compute this one again, read its records again with `wasmark apply --reset`",
		clip(p.Key), appendTime(nil, p.Span.Start), appendTime(nil, p.Span.End), p.data())
}
