package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "GET /v1/plugins", "list-plugins", "List the plugins", r.plugins)
		operation(r, "PUT /v1/plugins/{ref}", "push-plugin", "Check a module, and store it as NAME@VERSION", r.push, r.refuseEmptyModule)
		operation(r, "GET /v1/plugins/{ref}", "inspect-plugin", "Say what a plugin is and offers", r.inspect)
		operation(r, "GET /v1/plugins/{ref}/module", "get-module", "Return a plugin's module", r.module)
		operation(r, "DELETE /v1/plugins/{ref}", "delete-plugin", "Remove a plugin that is not in use", r.deletePlugin)
	})
}

// Plugin is an entry of the registry.
type Plugin struct {
	pluginstore.Plugin
	UsedBy []string `json:"used_by,omitempty"`
}

// PluginList is the registry.
type PluginList struct {
	Plugins []Plugin `json:"plugins"`
}

// Inspection is a plugin with what it says of itself.
type Inspection struct {
	Plugin
	Name    string `json:"name" doc:"What the module calls itself"`
	Merge   bool   `json:"merge" doc:"It can serve sliding and session windows"`
	Migrate bool   `json:"migrate" doc:"It can take over another version's open windows"`
	Created bool   `json:"created,omitempty" doc:"Of a push: the registry did not have it"`
}

// Module is a plugin's bytes.
type Module struct {
	Digest string `json:"digest"`
	Wasm   []byte `json:"wasm"`
}

// Inspect checks a module as a push does. It stores nothing.
func Inspect(ctx context.Context, rt *sandbox.Runtime, ref string, wasm []byte) (*Inspection, error) {
	m, err := rt.Load(ctx, wasm)
	if err != nil {
		return nil, err
	}
	i := &Inspection{Name: m.Name(), Merge: m.Features()&abi.FeatureMerge != 0, Migrate: m.Features()&abi.FeatureMigrate != 0}
	i.Ref, i.Digest, i.Bytes = ref, m.Digest(), len(wasm)
	return i, nil
}

// Referenced is the part of a request that names a plugin.
type Referenced struct {
	Ref string `path:"ref" maxLength:"200" doc:"NAME@VERSION, or sha256: and at least 12 digits"`
}

func (r *router) plugins(ctx context.Context, _ *struct{}) (*PluginList, error) {
	stored, err := r.Host.Plugins.List(ctx)
	if err != nil {
		return nil, err
	}
	users, err := r.Admin.Users(ctx)
	list := &PluginList{Plugins: []Plugin{}}
	for _, p := range stored {
		list.Plugins = append(list.Plugins, Plugin{p, users[p.Digest]})
	}
	return list, err
}

type pushInput struct {
	Referenced
	RawBody []byte `contentType:"application/wasm"`
}

// refuseEmptyModule names the cause, where huma would only say that a body is required.
func (r *router) refuseEmptyModule(ctx huma.Context, next func(huma.Context)) {
	if ctx.Header("Content-Length") != "0" {
		next(ctx)
		return
	}
	_ = huma.WriteErr(r.api, ctx, http.StatusBadRequest, "the module is empty: check that its build succeeded") // the caller has gone
}

func (r *router) push(ctx context.Context, in *pushInput) (*Inspection, error) {
	name, version, _ := strings.Cut(in.Ref, "@")
	if err := pluginstore.CheckTag(name, version); err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	if _, err := r.Host.Runtime.Load(ctx, in.RawBody); err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, fmt.Sprintf("%s is refused: %v", in.Ref, err))
	}
	created, err := r.Host.Plugins.Push(ctx, in.Ref, in.RawBody)
	if err != nil {
		return nil, err
	}
	i, err := r.inspect(ctx, &in.Referenced)
	if err == nil && created {
		i.Created = true
		r.Host.Log.Info("plugin pushed", "plugin", in.Ref, "digest", i.Digest)
	}
	return i, err
}

func (r *router) inspect(ctx context.Context, in *Referenced) (*Inspection, error) {
	p, wasm, err := r.Host.Plugin(ctx, in.Ref)
	if err != nil {
		return nil, err
	}
	i, err := Inspect(ctx, r.Host.Runtime, p.Ref, wasm)
	if err != nil {
		return nil, err
	}
	users, err := r.Admin.Users(ctx)
	i.Pushed, i.UsedBy = p.Pushed, users[p.Digest]
	return i, err
}

func (r *router) module(ctx context.Context, in *Referenced) (*Module, error) {
	p, wasm, err := r.Host.Plugin(ctx, in.Ref)
	return &Module{p.Digest, wasm}, err
}

func (r *router) deletePlugin(ctx context.Context, in *Referenced) (*Accepted, error) {
	if err := r.Admin.DeletePlugin(ctx, in.Ref); err != nil {
		return nil, err
	}
	r.Host.Log.Info("plugin deleted", "plugin", in.Ref)
	return &Accepted{Name: in.Ref}, nil
}

func pluginPath(ref string) string { return "/v1/plugins/" + url.PathEscape(ref) }

// Plugins lists the registry.
func (c *Client) Plugins(ctx context.Context) (*PluginList, error) {
	return call[PluginList](ctx, c, http.MethodGet, "/v1/plugins", nil)
}

// Push uploads a module as name@version.
func (c *Client) Push(ctx context.Context, ref string, wasm []byte) (*Inspection, error) {
	return call[Inspection](ctx, c, http.MethodPut, pluginPath(ref), wasm)
}

// Inspect describes a stored plugin.
func (c *Client) Inspect(ctx context.Context, ref string) (*Inspection, error) {
	return call[Inspection](ctx, c, http.MethodGet, pluginPath(ref), nil)
}

// Module downloads a stored plugin.
func (c *Client) Module(ctx context.Context, ref string) ([]byte, error) {
	m, err := call[Module](ctx, c, http.MethodGet, pluginPath(ref)+"/module", nil)
	return m.Wasm, err
}

// DeletePlugin removes a stored plugin.
func (c *Client) DeletePlugin(ctx context.Context, ref string) (*Accepted, error) {
	return call[Accepted](ctx, c, http.MethodDelete, pluginPath(ref), nil)
}
