package loader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Options says how a pipeline's plugin will be used.
type Options struct {
	Arrival bool         // records have an arrival time
	Log     *slog.Logger // takes what the guest prints; nil discards it

	// Wasm is the module, if the caller has it already. Otherwise it comes from
	// [Resolve], with paths counted from the pipeline file's folder.
	Wasm    []byte
	Digest  string // of Wasm, if the caller has that too
	Builtin bool   // Wasm is a built-in plugin, so pipelines may share its instances

	Fetch Fetcher // finds a stored plugin when Wasm is nil
}

// Open loads and configures a pipeline's plugin, which lives until it is closed
// or ctx ends. Its error is a [*spec.Error] at the line that is at fault, and
// wraps the sandbox's.
func Open(ctx context.Context, rt *sandbox.Runtime, f *spec.File, o Options) (*sandbox.Plugin, error) {
	if o.Wasm == nil {
		var err error
		o.Wasm, o.Builtin, err = Resolve(f.Plugin.Ref, filepath.Dir(f.Path), o.Fetch)
		if err != nil {
			return nil, f.Errorf("/plugin/ref", "plugin.ref: %w", err)
		}
	}
	module, err := rt.LoadSource(ctx, sandbox.Source{Wasm: o.Wasm, Digest: o.Digest, Trusted: o.Builtin})
	if err != nil {
		return nil, f.Errorf("/plugin/ref", "plugin.ref: load %s: %w", f.Plugin.Ref, err)
	}
	if f.Window.NeedsMerge() && module.Features()&abi.FeatureMerge == 0 {
		return nil, f.Errorf("/window/type", "window.type: %s windows need a plugin that can merge accumulators, and %s cannot; "+
			"add merge to it, or use tumbling windows", f.Window.Type, f.Plugin.Ref)
	}
	plugin, err := module.Open(ctx, sandbox.Config{
		JSON: f.Plugin.Config, Settings: f.Settings(o.Arrival), Log: o.Log, Shared: o.Builtin,
		Memory: f.Limits.Memory, CPUWeight: f.Limits.CPUWeight, CPUMax: f.Limits.CPUMax,
	})
	if refusal, ok := errors.AsType[*sandbox.ConfigError](err); ok {
		return nil, f.ErrorWithin(configPointer+refusal.Pointer, refusal.Position, fmt.Errorf("plugin.config: %w", configError{refusal}))
	} else if err != nil {
		pointer := "/plugin/ref"
		if f.Has("/limits/memory") {
			pointer = "/limits/memory"
		}
		return nil, f.Errorf(pointer, "%s: %w", f.Plugin.Ref, err)
	}
	if err := checkNeeds(f, plugin); err != nil {
		plugin.Close()
		return nil, err
	}
	return plugin, nil
}

// checkNeeds checks that the pipeline and its plugin give each other what they need.
func checkNeeds(f *spec.File, plugin *sandbox.Plugin) error {
	if f.Dedupe != nil && !plugin.GivesIDs() {
		return f.Errorf("/dedupe", "dedupe: needs a plugin that gives each event an id, and %s does not say that it does; "+
			"add ids to it, or remove dedupe", f.Plugin.Ref)
	}
	for _, use := range plugin.Tables() {
		if name := string(use.Table); f.Table(name) == nil {
			return f.Errorf("/tables", "tables: the plugin looks in table %.128q, which is not listed; "+
				"add it, as in \"tables: [{name: NAME, bucket: BUCKET}]\"", name)
		}
	}
	return nil
}

const configPointer = "/plugin/config"

// Warnings returns the plugin's warnings about its config, each at its place in the file.
func Warnings(f *spec.File, plugin *sandbox.Plugin) (warnings []*spec.Error) {
	for _, w := range plugin.Warnings() {
		warnings = append(warnings, f.ErrorWithin(configPointer+w.Pointer, 0, errors.New("plugin.config: "+w.Message)))
	}
	return warnings
}

// configError drops the JSON pointer from the message, because the error gives a line and a column in its place.
type configError struct{ refusal *sandbox.ConfigError }

func (e configError) Error() string { return e.refusal.Message }
func (e configError) Unwrap() error { return e.refusal }
