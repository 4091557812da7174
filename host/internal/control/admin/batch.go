package admin

import (
	"cmp"
	"context"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Batch applies several pipelines, and does once what all of them need. Those that do not read each other and are not reset may
// be applied at the same time. The caller must call Finish.
type Batch struct {
	*Service

	mu       sync.Mutex
	caughtUp bool
	modules  map[string][]byte // those that it has stored, by digest
}

// NewBatch starts a batch.
func (s *Service) NewBatch() *Batch { return &Batch{Service: s, modules: map[string][]byte{}} }

// Apply is [Batch.Apply] for one pipeline.
func (s *Service) Apply(ctx context.Context, f *spec.File, wasm []byte, o ApplyOptions) (Applied, error) {
	b := s.NewBatch()
	a, err := b.Apply(ctx, f, wasm, o)
	return a, cmp.Or(err, b.Finish(ctx))
}

func (b *Batch) catchUp(ctx context.Context) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.caughtUp {
		err = b.host.CatchUp(ctx)
		b.caughtUp = err == nil
	}
	return err
}

func (b *Batch) storeModule(ctx context.Context, digest string, wasm []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.modules[digest] != nil {
		return nil
	}
	err := b.host.Modules.Store(ctx, digest, wasm)
	if err == nil {
		b.modules[digest] = wasm
	}
	return err
}

// Finish stores a module again if someone deleted it just before a definition was written.
func (b *Batch) Finish(ctx context.Context) error {
	for digest, wasm := range b.modules {
		if err := b.host.Plugins.KeepModule(ctx, digest, wasm); err != nil {
			return err
		}
	}
	return nil
}
