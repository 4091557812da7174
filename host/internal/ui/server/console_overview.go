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

// overviewPageRows keeps a reply small enough for the console to poll every few seconds, however many pipelines there are.
const overviewPageRows = 50

// overviewPage is one page of the pipelines that match a filter. Those with the most serious trouble come first.
type overviewPage struct {
	Groups map[string]int `json:"groups"` // how many match the text, in each group
	Page   int            `json:"page"`   // counted from 1
	Pages  int            `json:"pages"`
	Rows   []overviewRow  `json:"rows"`
}

type overviewRow struct {
	api.Pipeline
	Group   string `json:"group"` // trouble, healthy, paused or complete
	Trouble string `json:"trouble,omitempty"`
	rank    int
}

// classify puts a pipeline in its group, and ranks it. The argument stall is the result of [status.Report.Stall].
func classify(p api.Pipeline, stall string) overviewRow {
	trouble := func(rank int, words string) overviewRow {
		return overviewRow{p, "trouble", explain.Capitalize(words), rank}
	}
	switch c := p.Counts; {
	case p.State == api.Stopped:
		return trouble(0, cmp.Or(p.Cause, "it has stopped"))
	case p.State == api.Unknown:
		return trouble(1, "its host does not answer")
	case p.State == api.Waiting:
		return trouble(2, "waiting to "+p.Cause)
	case p.State == api.Paused:
		return overviewRow{p, "paused", "", 9}
	case p.State == api.Complete:
		return overviewRow{p, "complete", "", 11}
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
	return overviewRow{p, "healthy", "", 10}
}

// pageOf filters, sorts and pages rows, which must be in order of name. A row matches if every word of text occurs in its name,
// owner or labels.
func pageOf(rows []overviewRow, text, group string, page int) overviewPage {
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
	f := overviewPage{Groups: map[string]int{}, Rows: []overviewRow{}}
	for _, row := range rows {
		if len(words) > 0 && !matches(&row.Pipeline) {
			continue
		}
		f.Groups[row.Group]++
		if group == "" || group == row.Group {
			f.Rows = append(f.Rows, row)
		}
	}
	slices.SortStableFunc(f.Rows, func(a, b overviewRow) int { return a.rank - b.rank })
	f.Pages = max((len(f.Rows)+overviewPageRows-1)/overviewPageRows, 1)
	f.Page = min(max(page, 1), f.Pages)
	f.Rows = f.Rows[(f.Page-1)*overviewPageRows : min(f.Page*overviewPageRows, len(f.Rows))]
	return f
}

func (r *router) overviewPage(w http.ResponseWriter, req *http.Request) {
	var rows []overviewRow
	for _, report := range r.reports(req.Context()) {
		rows = append(rows, classify(summaryOf(report), report.Stall()))
	}
	q := req.URL.Query()
	page, _ := strconv.Atoi(q.Get("page")) // an invalid number gives the first page
	writeJSON(w, pageOf(rows, q.Get("q"), q.Get("group"), page))
}
