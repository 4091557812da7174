// Package sandbox runs plugins. A guest gets a bounded memory, a budget of fuel
// for each call and nothing of the outside world, and whatever it does costs
// the host one instance at most.
package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/limit"
)

// ErrClosed is the cause of whatever a closed Runtime or Plugin refuses or interrupts.
var ErrClosed = errors.New("the plugin is closed")

// Options configure a Runtime.
type Options struct {
	// CacheDir keeps compiled code between runs. With none, or one that is
	// unusable or damaged, modules are compiled anew.
	CacheDir string
}

// Runtime holds compiled modules and their instances. It is safe for concurrent use.
type Runtime struct {
	cache   cache
	quiet   time.Duration // how long an unused instance is kept
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup // guests and compilers, whose memory must not be freed under them

	scheduler scheduler

	mu    sync.Mutex
	loads map[string]*load
	pools map[*pool]struct{}
}

// load is the one attempt to compile a digest. Its results are set before done is closed.
type load struct {
	done            chan struct{}
	private, shared *Module
	err             error
}

// NewRuntime returns an empty Runtime.
func NewRuntime(o Options) (*Runtime, error) {
	r := &Runtime{
		cache: cache(o.CacheDir),
		quiet: 30 * time.Second,
		loads: map[string]*load{},
		pools: map[*pool]struct{}{},
	}
	r.scheduler.turns = runtime.GOMAXPROCS(0)
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r, nil
}

// Load checks, meters, compiles and describes a module, once for each digest.
// Every Plugin opened from it has instances of its own.
func (r *Runtime) Load(ctx context.Context, wasm []byte) (*Module, error) {
	l, err := r.load(ctx, wasm, false)
	if err != nil {
		return nil, err
	}
	return l.private, nil
}

// LoadShared is Load for a trusted module: its Plugins share instances if they
// ask for the same memory.
func (r *Runtime) LoadShared(ctx context.Context, wasm []byte) (*Module, error) {
	l, err := r.load(ctx, wasm, true)
	if err != nil {
		return nil, err
	}
	return l.shared, nil
}

func (r *Runtime) load(ctx context.Context, wasm []byte, trusted bool) (*load, error) {
	if len(wasm) > limit.PluginBytes {
		return nil, fmt.Errorf("load plugin: too big: %d bytes, and the limit is %d", len(wasm), limit.PluginBytes)
	}
	if err := r.enter(); err != nil {
		return nil, fmt.Errorf("load plugin: %w", err)
	}
	defer r.running.Done()

	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(wasm))
	r.mu.Lock()
	l := r.loads[digest]
	if l == nil {
		l = &load{done: make(chan struct{})}
		r.loads[digest] = l
		// The work outlives a caller who gives up, since others may wait for it.
		own := bytes.Clone(wasm)
		r.running.Go(func() { r.finish(l, digest, own, trusted) })
	}
	r.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("load plugin: %w", context.Cause(ctx))
	case <-l.done:
		return l, l.err
	}
}

func (r *Runtime) finish(l *load, digest string, wasm []byte, trusted bool) {
	defer close(l.done)
	m, err := r.newModule(digest, wasm, trusted)
	if err != nil {
		l.err = fmt.Errorf("load plugin: %w", err)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.loads, digest)
		return
	}
	shared := *m
	shared.pools = map[int64]*pool{}
	l.private, l.shared = m, &shared
}

// enter holds up Close until the caller calls r.running.Done.
func (r *Runtime) enter() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return ErrClosed
	}
	r.running.Add(1)
	return nil
}

// Close ends running calls, and frees every instance and module.
func (r *Runtime) Close() error {
	r.mu.Lock()
	r.cancel(ErrClosed)
	r.mu.Unlock()
	r.running.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.pools {
		p.close()
	}
	var errs []error
	for _, l := range r.loads {
		errs = append(errs, l.private.code.close())
	}
	clear(r.pools)
	clear(r.loads)
	return errors.Join(errs...)
}
