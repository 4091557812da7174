package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
)

// batchReport says what became of a batch of OpenLineage events.
type batchReport struct {
	Status  string `json:"status"` // success or partial_success
	Summary struct {
		Received   int `json:"received"`
		Successful int `json:"successful"`
		Failed     int `json:"failed"`
	} `json:"summary"`
	Failed []failedEvent `json:"failed_events,omitempty"`
}

type failedEvent struct {
	Index  int    `json:"index"`
	Reason string `json:"reason"`
}

// receiveBatch stores the events in order, and reports those that can never be stored.
// If the broker fails, so does the request. Storing an event twice does no harm, so the client can send it again.
func (r *router) receiveBatch(ctx context.Context, data []byte) (any, error) {
	events, err := graph.SplitBatch(data)
	if err != nil {
		return nil, unprocessable(err)
	}
	report := batchReport{Status: "success"}
	for i, event := range events {
		_, err := r.receiveEvent(ctx, event)
		switch {
		case err == nil:
		case problem(err).Status >= http.StatusInternalServerError:
			return nil, fmt.Errorf("store the event at index %d: %w", i, err)
		default:
			report.Status, report.Failed = "partial_success", append(report.Failed, failedEvent{i, problem(err).Detail})
		}
	}
	report.Summary.Received = len(events)
	report.Summary.Successful = len(events) - len(report.Failed)
	report.Summary.Failed = len(report.Failed)
	return report, nil
}
