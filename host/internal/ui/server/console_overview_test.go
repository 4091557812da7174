package server

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func TestOverviewIsSortedByTroubleAndFiltered(t *testing.T) {
	pipelines := []api.Pipeline{
		{Name: "a", State: api.Complete},
		{Name: "b", State: api.Running, Owner: "Straße", Counts: &api.Counts{Records: 4, Late: 2, Rejected: 2}},
		{Name: "c", State: api.Paused, SLA: api.SLAMissed},
		{Name: "d", State: api.Running, Counts: &api.Counts{Records: 4, Late: 3}},
		{Name: "e", State: api.Running, Counts: &api.Counts{Records: 4, Rejected: 3}},
		{Name: "f", State: api.Running, SLA: api.SLAMissed, Labels: map[string]string{"tier": "gold"}},
		{Name: "g", State: api.Running, SwapError: "no"},
		{Name: "h", State: api.Waiting},
		{Name: "i", State: api.Unknown},
		{Name: "j", State: api.Stopped, Owner: "Straße", Labels: map[string]string{"tier": "gold"}},
		{Name: "k", State: api.Running},
		{Name: "l", State: api.Running, FailedWindows: 1},
	}
	stalls := map[string]string{"k": "a partition has stalled"}
	var rows []overviewRow
	for _, p := range pipelines {
		rows = append(rows, classify(p, stalls[p.Name]))
	}
	for _, c := range []struct{ text, group, want string }{
		{"", "", "jihglfkedcba"},
		{"", "trouble", "jihglfked"},
		{"STRASSE", "", "jb"},
		{"tier=gold straße", "", "j"},
		{"straße", "healthy", "b"},
		{"nothing", "", ""},
	} {
		got := ""
		for _, row := range pageOf(rows, c.text, c.group, 1).Rows {
			got += row.Name
		}
		if got != c.want {
			t.Errorf("%q in group %q: got %q, want %q", c.text, c.group, got, c.want)
		}
	}
	want := map[string]int{"trouble": 9, "paused": 1, "healthy": 1, "complete": 1}
	if diff := cmp.Diff(want, pageOf(rows, "", "paused", 1).Groups); diff != "" {
		t.Errorf("groups (-want +got):\n%s", diff)
	}
}

func TestOverviewPagesEndWhereThePipelinesDo(t *testing.T) {
	for _, c := range []struct {
		pipelines, page int
		want            string
	}{
		{0, 3, "1 of 1 has 0"},
		{overviewPageRows, 2, "1 of 1 has 50"},
		{overviewPageRows + 1, -1, "1 of 2 has 50"},
		{overviewPageRows + 1, 9, "2 of 2 has 1"},
	} {
		f := pageOf(make([]overviewRow, c.pipelines), "", "", c.page)
		if got := fmt.Sprintf("%d of %d has %d", f.Page, f.Pages, len(f.Rows)); got != c.want {
			t.Errorf("page %d of %d pipelines: %s, want %s", c.page, c.pipelines, got, c.want)
		}
	}
}
