package server

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"

	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/ui/explain"
)

// fleetPageRows keeps a reply small enough to ask for every few seconds, however many pipelines there are.
const fleetPageRows = 50

// fleetPage is a page of the pipelines that match a filter, those in most trouble first.
type fleetPage struct {
	Groups map[string]int `json:"groups"` // how many match the text, in each group
	Page   int            `json:"page"`   // counted from 1
	Pages  int            `json:"pages"`
	Rows   []fleetRow     `json:"rows"`
}

type fleetRow struct {
	api.Pipeline
	Group   string `json:"group"` // trouble, healthy, paused or complete
	Trouble string `json:"trouble,omitempty"`
	rank    int
}

// triage puts a pipeline in its group. The stall is what [status.Report.Stall] says of it.
func triage(p api.Pipeline, stall string) fleetRow {
	trouble := func(rank int, words string) fleetRow { return fleetRow{p, "trouble", explain.Capitalize(words), rank} }
	switch c := p.Counts; {
	case p.State == api.Stopped:
		return trouble(0, cmp.Or(p.Cause, "it has stopped"))
	case p.State == api.Unknown:
		return trouble(1, "its host does not answer")
	case p.State == api.Waiting:
		return trouble(2, "waiting to "+p.Cause)
	case p.State == api.Paused:
		return fleetRow{p, "paused", "", 9}
	case p.State == api.Complete:
		return fleetRow{p, "complete", "", 11}
	case p.SwapError != "":
		return trouble(3, "the latest revision could not take over")
	case p.FailedWindows > 0:
		return trouble(4, "its plugin has failed on an open window, which will give no result")
	case p.SLA == api.SLAMissed:
		return trouble(5, "its results are older than its SLA allows")
	case stall != "":
		return trouble(6, stall)
	case c != nil && c.Rejected > c.Records/2:
		return trouble(7, "most of its records are rejected")
	case c != nil && c.Late > c.Records/2:
		return trouble(8, "most of its records are late")
	}
	return fleetRow{p, "healthy", "", 10}
}

// pageOf takes rows in order of name. Every word of text must be in a name, an owner or a label.
func pageOf(rows []fleetRow, text, group string, page int) fleetPage {
	fold := cases.Fold()
	words := strings.Fields(fold.String(text))
	matches := func(p *api.Pipeline) bool {
		known := []string{p.Name, p.Owner}
		for key, value := range p.Labels {
			known = append(known, key+"="+value)
		}
		all := fold.String(strings.Join(known, " "))
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
	}
	f := fleetPage{Groups: map[string]int{}, Rows: []fleetRow{}}
	for _, row := range rows {
		if len(words) > 0 && !matches(&row.Pipeline) {
			continue
		}
		f.Groups[row.Group]++
		if group == "" || group == row.Group {
			f.Rows = append(f.Rows, row)
		}
	}
	slices.SortStableFunc(f.Rows, func(a, b fleetRow) int { return a.rank - b.rank })
	f.Pages = max((len(f.Rows)+fleetPageRows-1)/fleetPageRows, 1)
	f.Page = min(max(page, 1), f.Pages)
	f.Rows = f.Rows[(f.Page-1)*fleetPageRows : min(f.Page*fleetPageRows, len(f.Rows))]
	return f
}

func (r *router) fleetPage(w http.ResponseWriter, req *http.Request) {
	var rows []fleetRow
	for _, report := range r.Census.All(req.Context()) {
		rows = append(rows, triage(brief(report), report.Stall()))
	}
	q := req.URL.Query()
	page, _ := strconv.Atoi(q.Get("page")) // what is not a number gives the first page
	writeJSON(w, pageOf(rows, q.Get("q"), q.Get("group"), page))
}
