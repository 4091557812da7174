package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// KeyWindows are the open windows of one key.
type KeyWindows struct {
	Windows        []engine.WindowValue `json:"windows"`
	More           bool                 `json:"more,omitempty"` // later ones are left out
	FromCheckpoint bool                 `json:"from_checkpoint,omitempty"`
}

// KeyWindows returns the open windows of a key. It returns nil if no engine is running, or none answers.
func (r *Runner) KeyWindows(ctx context.Context, key string) (*KeyWindows, error) {
	var copied *engine.KeyCopy
	var text, digest string
	var err error
	answered := r.observer.query(ctx, func(s *workingState) {
		text, digest = s.base.Spec, s.base.Plugin
		copied, err = s.engine.CopyKey(key)
	})
	if !answered || err != nil {
		return nil, err
	}
	return r.host.evaluate(ctx, copied, r.def.Name, text, digest)
}

// evaluate opens a plugin of its own, so that a crash there is none of the pipeline's.
func (h *Host) evaluate(ctx context.Context, copied *engine.KeyCopy, name, text, digest string) (k *KeyWindows, err error) {
	k = &KeyWindows{}
	if len(copied.Parts) == 0 {
		return k, nil
	}
	if err := h.KeyQueries.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.KeyQueries.Release(1)
	p, err := h.Parse(name, text)
	if err != nil {
		return nil, err
	}
	plugin, err := h.Open(ctx, digest, p)
	if err != nil {
		return nil, err
	}
	defer plugin.Close()
	defer context.AfterFunc(ctx, plugin.Close)()
	k.Windows, k.More, err = copied.Windows(plugin)
	return k, err
}

// StoredKeyWindows returns the open windows that a key has in the newest checkpoint of a pipeline or a shard.
func (h *Host) StoredKeyWindows(ctx context.Context, d *stored.Definition, key string) (k *KeyWindows, err error) {
	const attempts = 3
	for range attempts {
		k, err = h.readKeyWindows(ctx, d, key)
		if !errors.Is(err, checkpoint.ErrReplaced) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the checkpoint of %s: %w", d.Key(), err)
	}
	k.FromCheckpoint = true
	return k, nil
}

func (h *Host) readKeyWindows(ctx context.Context, d *stored.Definition, key string) (*KeyWindows, error) {
	state, _, err := h.States.Read(ctx, d.Key())
	if err != nil || state.Generation != d.Generation || len(state.Checkpoints) == 0 {
		return &KeyWindows{}, err
	}
	_, c, err := h.States.ReadManifest(ctx, &state.Checkpoints[0])
	if err != nil || len(c.Engine) == 0 {
		return &KeyWindows{}, err
	}
	p, err := h.Parse(d.Name, c.Spec)
	if err != nil {
		return nil, err
	}
	entries, err := h.States.EntriesOfKey(ctx, c, key, engine.MayHoldKey(p, key))
	if err != nil {
		return nil, err
	}
	options := EngineOptions(d, c, p)
	options.Emit = func(*engine.Output) error { return nil }
	e, err := engine.Restore(p, nopPlugin{}, options, c.Engine)
	if err == nil {
		err = e.Load(entries)
	}
	if err != nil {
		return nil, err
	}
	copied, err := e.CopyKey(key)
	if err != nil {
		return nil, err
	}
	return h.evaluate(ctx, copied, d.Name, c.Spec, c.Plugin)
}
