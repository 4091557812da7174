package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Plugin is a stored plugin.
type Plugin struct {
	Ref    string    `json:"ref"` // name@version, or the digest if the plugin has no name
	Digest string    `json:"digest"`
	Bytes  int       `json:"bytes"`
	Pushed time.Time `json:"pushed,omitzero"`
	UsedBy []string  `json:"used_by,omitempty"`
}

// PluginList lists the stored plugins.
type PluginList struct {
	Plugins []Plugin `json:"plugins"`
}

// Inspection is a plugin together with the name and features that its module declares.
type Inspection struct {
	Plugin
	Name    string `json:"name" doc:"What the module calls itself"`
	Merge   bool   `json:"merge" doc:"It can serve sliding, cumulative and session windows"`
	Migrate bool   `json:"migrate" doc:"It can take over another version's open windows"`
	Created bool   `json:"created,omitempty" doc:"Of a push: the registry did not have it"`
}

// Module is a plugin's bytes.
type Module struct {
	Digest string `json:"digest"`
	Wasm   []byte `json:"wasm"`
}

func pluginPath(ref string) string { return "/v1/plugins/" + url.PathEscape(ref) }

// Plugins lists the stored plugins.
func (c *Client) Plugins(ctx context.Context) (*PluginList, error) {
	return Call[PluginList](ctx, c, http.MethodGet, "/v1/plugins", nil)
}

// Push uploads a module as name@version.
func (c *Client) Push(ctx context.Context, ref string, wasm []byte) (*Inspection, error) {
	return Call[Inspection](ctx, c, http.MethodPut, pluginPath(ref), wasm)
}

// Inspect describes a stored plugin.
func (c *Client) Inspect(ctx context.Context, ref string) (*Inspection, error) {
	return Call[Inspection](ctx, c, http.MethodGet, pluginPath(ref), nil)
}

// Module downloads a stored plugin.
func (c *Client) Module(ctx context.Context, ref string) ([]byte, error) {
	m, err := Call[Module](ctx, c, http.MethodGet, pluginPath(ref)+"/module", nil)
	return m.Wasm, err
}

// DeletePlugin removes a stored plugin.
func (c *Client) DeletePlugin(ctx context.Context, ref string) (*Accepted, error) {
	return Call[Accepted](ctx, c, http.MethodDelete, pluginPath(ref), nil)
}
