package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Inspect loads and checks a module in the same way as a push, but does not store it.
func Inspect(ctx context.Context, rt *sandbox.Runtime, ref string, wasm []byte) (*api.Inspection, error) {
	m, err := rt.Load(ctx, wasm)
	if err != nil {
		return nil, err
	}
	i := &api.Inspection{Name: m.Name(), Merge: m.Features()&abi.FeatureMerge != 0, Migrate: m.Features()&abi.FeatureMigrate != 0}
	i.Ref, i.Digest, i.Bytes = ref, m.Digest(), len(wasm)
	return i, nil
}

// PluginParam is the part of a request that names a plugin.
type PluginParam struct {
	Ref string `path:"ref" maxLength:"200" doc:"NAME@VERSION, or sha256: and at least 12 digits"`
}

func (r *router) plugins(ctx context.Context, _ *struct{}) (*api.PluginList, error) {
	stored, err := r.Host.Plugins.List(ctx)
	if err != nil {
		return nil, err
	}
	users, err := r.Admin.Users(ctx)
	list := &api.PluginList{Plugins: []api.Plugin{}}
	for _, p := range stored {
		if usedBy := r.seen(ctx, users[p.Digest]); showsPlugin(ctx, p.Ref, usedBy) {
			list.Plugins = append(list.Plugins, api.Plugin{Ref: p.Ref, Digest: p.Digest, Bytes: p.Bytes, Pushed: p.Pushed, UsedBy: usedBy})
		}
	}
	return list, err
}

// showsPlugin reports whether a plugin is within the caller's scope: by its name, or as a module that the caller's pipelines use.
func showsPlugin(ctx context.Context, ref string, usedBy []string) bool {
	caller := access.Of(ctx)
	if pluginstore.IsDigest(ref) {
		return caller.Scope == nil || len(usedBy) > 0
	}
	return caller.HasPlugin(pluginstore.NameOf(ref))
}

// findPlugin returns a stored plugin within the caller's scope, and its module.
func (r *router) findPlugin(ctx context.Context, ref string) (*api.Plugin, []byte, error) {
	users, err := r.Admin.Users(ctx)
	if err != nil {
		return nil, nil, err
	}
	p, wasm, err := r.Host.Modules.Find(ctx, ref)
	usedBy := r.seen(ctx, users[p.Digest])
	if !showsPlugin(ctx, ref, usedBy) {
		return nil, nil, access.Of(ctx).Deny("plugin %s", ref)
	}
	return &api.Plugin{Ref: p.Ref, Digest: p.Digest, Bytes: len(wasm), Pushed: p.Pushed, UsedBy: usedBy}, wasm, err
}

// checkPluginName refuses a change to a plugin whose name is outside the caller's scope.
func checkPluginName(ctx context.Context, ref string) error {
	if !showsPlugin(ctx, ref, nil) {
		return access.Of(ctx).Deny("plugin %s", ref)
	}
	return nil
}

type pushInput struct {
	PluginParam
	RawBody []byte `contentType:"application/wasm"`
}

// refuseEmptyModule gives a clear message for an empty upload. Without it, huma says only that a body is required.
func (r *router) refuseEmptyModule(ctx huma.Context, next func(huma.Context)) {
	if ctx.Header("Content-Length") != "0" {
		next(ctx)
		return
	}
	// This fails only if the client has disconnected.
	_ = huma.WriteErr(r.api, ctx, http.StatusBadRequest, "the module is empty: check that its build succeeded")
}

func (r *router) push(ctx context.Context, in *pushInput) (*api.Inspection, error) {
	if err := checkPluginName(ctx, in.Ref); err != nil {
		return nil, err
	}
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
	i, err := r.inspect(ctx, &in.PluginParam)
	if err == nil && created {
		i.Created = true
		r.log(ctx).Info("plugin pushed", "plugin", in.Ref, "digest", i.Digest)
	}
	return i, err
}

func (r *router) inspect(ctx context.Context, in *PluginParam) (*api.Inspection, error) {
	p, wasm, err := r.findPlugin(ctx, in.Ref)
	if err != nil {
		return nil, err
	}
	i, err := Inspect(ctx, r.Host.Runtime, p.Ref, wasm)
	if err != nil {
		return nil, err
	}
	i.Plugin = *p
	return i, nil
}

func (r *router) module(ctx context.Context, in *PluginParam) (*api.Module, error) {
	p, wasm, err := r.findPlugin(ctx, in.Ref)
	if err != nil {
		return nil, err
	}
	return &api.Module{Digest: p.Digest, Wasm: wasm}, nil
}

func (r *router) deletePlugin(ctx context.Context, in *PluginParam) (*api.Accepted, error) {
	if err := checkPluginName(ctx, in.Ref); err != nil {
		return nil, err
	}
	if err := r.Admin.DeletePlugin(ctx, in.Ref); err != nil {
		return nil, err
	}
	r.log(ctx).Info("plugin deleted", "plugin", in.Ref)
	return &api.Accepted{Name: in.Ref}, nil
}
