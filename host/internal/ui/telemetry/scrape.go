package telemetry

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Handler serves the metrics of the wanted pipelines in Prometheus's format. If wanted is nil, it serves all, with the host's own.
func (t *Telemetry) Handler(wanted func(pipeline string) bool) http.Handler {
	if t.registry == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "there are no metrics, as OTEL_SDK_DISABLED is set", http.StatusNotFound)
		})
	}
	if wanted == nil {
		return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
	}
	unwanted := func(m *dto.Metric) bool {
		return !slices.ContainsFunc(m.Label, func(l *dto.LabelPair) bool { return l.GetName() == "pipeline" && wanted(l.GetValue()) })
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := t.registry.Gather()
		return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool {
			f.Metric = slices.DeleteFunc(f.Metric, unwanted)
			return len(f.Metric) == 0
		}), err
	}), promhttp.HandlerOpts{})
}
