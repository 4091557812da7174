package server

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type logsInput struct {
	PipelineParam
	After string `query:"after" doc:"The position of an earlier reply"`
}

func (r *router) logs(ctx context.Context, in *logsInput) (*api.Logs, error) {
	seen, err := parseLogPosition(in.After)
	if err != nil {
		return nil, err
	}
	entries, silent, err := r.Statuses.Logs(ctx, in.Name, seen)
	if err != nil {
		return nil, r.suggest(ctx, in.Name, err)
	}
	logs := &api.Logs{Entries: make([]api.LogEntry, len(entries)), Silent: silent}
	for i, e := range entries {
		logs.Entries[i], seen[e.Host] = api.LogEntry{Time: e.Time, Host: e.Host, Kind: e.Kind, Text: e.Text, Dropped: e.Dropped}, e.Time
	}
	var parts []string
	for _, host := range slices.Sorted(maps.Keys(seen)) {
		parts = append(parts, fmt.Sprintf("%s@%d", host, seen[host].UnixNano()))
	}
	logs.Position = strings.Join(parts, ",")
	return logs, nil
}

// parseLogPosition returns the time of the last entry from each host. Their clocks may differ.
func parseLogPosition(text string) (map[string]time.Time, error) {
	seen := map[string]time.Time{}
	for part := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' }) {
		host, digits, _ := strings.Cut(part, "@")
		nanos, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return nil, newProblem(http.StatusUnprocessableEntity, fmt.Sprintf("after: %q is not the position of an earlier reply", text))
		}
		seen[host] = time.Unix(0, nanos)
	}
	return seen, nil
}
