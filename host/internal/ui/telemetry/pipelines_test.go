package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/run/runner"
)

func TestEveryOneOfThousandsOfPipelinesHasItsSeries(t *testing.T) {
	telemetry, _ := startWith(t)
	pipelines := make([]runner.Metrics, 5000)
	for i := range pipelines {
		pipelines[i] = runner.Metrics{Name: fmt.Sprint("p", i), Phase: runner.Running, Positions: map[string]uint64{"IN": 10}}
		pipelines[i].Counts.Late = uint64(i)
	}
	asked := 0
	telemetry.Observe(func() []runner.Metrics { return pipelines }, func(context.Context, string) (uint64, error) {
		asked++
		return 17, nil
	})
	scrape := func() map[string]bool {
		page, lines := httptest.NewRecorder(), map[string]bool{}
		telemetry.Handler(nil).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for line := range strings.SplitSeq(page.Body.String(), "\n") {
			lines[line] = true
		}
		return lines
	}

	lines := scrape()
	for i, p := range pipelines {
		for _, want := range []string{
			fmt.Sprintf(`wasmark_records_total{outcome="late",pipeline=%q} %d`, p.Name, i),
			fmt.Sprintf(`wasmark_backlog{pipeline=%q} 7`, p.Name),
		} {
			if !lines[want] {
				t.Fatalf("no %s", want)
			}
		}
	}
	if asked != 1 {
		t.Errorf("the broker was asked %d times about one stream", asked)
	}
	pipelines = pipelines[:1]
	if lines := scrape(); lines[`wasmark_backlog{pipeline="p1"} 7`] || !lines[`wasmark_records_total{outcome="late",pipeline="p1"} 1`] {
		t.Error("a pipeline that has just moved away should keep its counters, and lose its gauges")
	}
}
