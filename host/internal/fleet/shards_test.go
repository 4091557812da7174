package fleet

import (
	"slices"
	"testing"
	"time"
)

func TestBacklogsOfShardsAreCombinedBySource(t *testing.T) {
	backlog := func(index int, unread int64) Backlog {
		return Backlog{Source: []string{"A", "B"}[index], Unread: time.Unix(unread, 0), index: index}
	}
	// The first and the last shard could not look up source A.
	got := Combine([]*Report{
		{Sources: []Backlog{backlog(1, 30)}},
		{Sources: []Backlog{backlog(0, 20), backlog(1, 40)}},
		{Sources: []Backlog{backlog(1, 10)}},
	}).Sources
	if want := []Backlog{backlog(0, 20), backlog(1, 10)}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
