package api

import (
	"context"
	"net/http"
)

// Nodes lists node IDs. It is sent in the body, because the list may be too long for a URL.
type Nodes struct {
	IDs []string `json:"ids"`
}

// Lineage returns the part of the graph that the selectors pick.
func (c *Client) Lineage(ctx context.Context, selectors, exclude string) (*LineageView, error) {
	return Call[LineageView](ctx, c, http.MethodGet, "/v1/lineage"+query("select", selectors, "exclude", exclude), nil)
}

// Affected returns what is downstream of the nodes.
func (c *Client) Affected(ctx context.Context, ids []string) (*LineageImpact, error) {
	return Call[LineageImpact](ctx, c, http.MethodPost, "/v1/lineage/affected", Nodes{ids})
}
