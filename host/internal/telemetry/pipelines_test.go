package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/runner"
)

func TestEveryOneOfThousandsOfPipelinesHasItsSeries(t *testing.T) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	telemetry, err := Start(t.Context(), Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer telemetry.Close()
	pipelines := make([]runner.Metrics, 5000)
	for i := range pipelines {
		pipelines[i] = runner.Metrics{Name: fmt.Sprint("p", i), Phase: runner.Running, Positions: map[string]uint64{"IN": 10}}
		pipelines[i].Counts.Late = uint64(i)
	}
	asked := 0
	err = telemetry.Observe(func() []runner.Metrics { return pipelines }, func(context.Context, string) (uint64, error) {
		asked++
		return 17, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	scrape := func() map[string]bool {
		page, lines := httptest.NewRecorder(), map[string]bool{}
		telemetry.Handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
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
	if lines := scrape(); lines[`wasmark_backlog{pipeline="p1"} 7`] || lines[`wasmark_records_total{outcome="late",pipeline="p1"} 1`] {
		t.Error("a pipeline that has moved away is still reported")
	}
}
