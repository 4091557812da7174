// Package sandbox runs plugins under wazero. A guest gets a bounded memory, a
// budget of fuel for each call and no access to the outside world. Whatever it
// does costs the host one instance at most.
//
// A [Runtime] compiles each [Module] once, after package rewrite has added fuel
// charges to it. A [Plugin] is a module with a config. Each call borrows an instance
// from the Plugin's pool, and a core from package scheduler. A batch that crashes the
// guest is halved until the item at fault is found, so that an item's reply never
// depends on which items were sent with it.
package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite"
	"github.com/wasmark/wasmark/host/internal/wasm/scheduler"
)

// ErrClosed is the cause of whatever a closed Runtime or Plugin refuses or interrupts.
var ErrClosed = errors.New("the plugin is closed")

// Options configure a Runtime.
type Options struct {
	// CacheDir keeps compiled code between runs. With none, or one that is
	// unusable or damaged, modules are compiled anew.
	CacheDir string
}

// idleTimeout is how long an unused instance or module is kept.
const idleTimeout = 30 * time.Second

// Runtime holds compiled modules and their instances. It is safe for concurrent use.
type Runtime struct {
	cache   cache
	rewrite func(wasm []byte) (*rewrite.Module, error) // a test makes it panic
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup // counts guests and compilers, whose memory must not be freed while they run

	scheduler *scheduler.Scheduler
	hashed    atomic.Pointer[Source]
	holders   chan struct{} // has a token for each instance that holds accumulators

	mu      sync.Mutex
	loads   map[string]*load
	pools   map[*pool]struct{}
	sweeper *time.Timer
}

// load is the one attempt to compile a digest. Its results are set, under the
// Runtime's lock, before done is closed.
type load struct {
	done   chan struct{}
	module *Module
	err    error
}

// NewRuntime returns an empty Runtime.
func NewRuntime(o Options) (*Runtime, error) {
	r := &Runtime{cache: cache(o.CacheDir), rewrite: rewrite.Rewrite, loads: map[string]*load{}, pools: map[*pool]struct{}{}}
	r.scheduler = scheduler.New(runtime.GOMAXPROCS(0))
	r.holders = make(chan struct{}, limit.Holders)
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sweeper = time.AfterFunc(idleTimeout, func() { r.sweep(time.Now().Add(-idleTimeout)) })
	return r, nil
}

// Source is a module's bytes, and what is known about them.
type Source struct {
	Wasm    []byte
	Digest  string // spares hashing Wasm, which takes longer than opening a plugin
	Trusted bool   // it may be compiled on all cores, and Wasm never changes
}

// Load checks, meters, compiles and describes a module, once for each digest.
func (r *Runtime) Load(ctx context.Context, wasm []byte) (*Module, error) {
	return r.LoadSource(ctx, Source{Wasm: wasm})
}

// LoadSource is Load for a caller who knows more than the bytes.
func (r *Runtime) LoadSource(ctx context.Context, s Source) (*Module, error) {
	if len(s.Wasm) > limit.PluginBytes {
		return nil, fmt.Errorf("load plugin: too big: %d bytes, and the limit is %d", len(s.Wasm), limit.PluginBytes)
	}
	if err := r.enter(); err != nil {
		return nil, fmt.Errorf("load plugin: %w", err)
	}
	defer r.running.Done()

	if s.Digest == "" {
		s.Digest = r.digest(s)
	}
	r.mu.Lock()
	l := r.loads[s.Digest]
	if l == nil {
		l = &load{done: make(chan struct{})}
		r.loads[s.Digest] = l
		// The work outlives a caller who gives up, since others may wait for it.
		s.Wasm = bytes.Clone(s.Wasm)
		r.running.Go(func() { r.finish(l, s) })
	} else if l.module != nil {
		l.module.usedAt = time.Now()
	}
	r.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("load plugin: %w", context.Cause(ctx))
	case <-l.done:
		return l.module, l.err
	}
}

// digest hashes a module. It remembers the last trusted one, because thousands of pipelines may be applied with it.
func (r *Runtime) digest(s Source) string {
	if last := r.hashed.Load(); last != nil && bytes.Equal(last.Wasm, s.Wasm) {
		return last.Digest
	}
	s.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(s.Wasm))
	if s.Trusted {
		r.hashed.Store(&s)
	}
	return s.Digest
}

func (r *Runtime) finish(l *load, s Source) {
	defer close(l.done)
	var m *Module
	err := fatal.Guard(func() (err error) {
		m, err = r.newModule(s)
		return err
	})
	if fatalErr, panicked := errors.AsType[*fatal.Error](err); panicked {
		// The module is refused like any invalid one, because an upload has no pipeline that could be stopped.
		err = fmt.Errorf("%s; please report it, with the module", fatalErr.Cause)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		l.err = fmt.Errorf("load plugin: %w", err)
		delete(r.loads, s.Digest)
		return
	}
	l.module, m.usedAt = m, time.Now()
}

// sweep drops the instances and modules that have not been used since a time.
//
// A module is only forgotten. wazero frees its code once nothing refers to it,
// so whoever has just loaded it can still open it.
func (r *Runtime) sweep(since time.Time) {
	r.mu.Lock()
	pools := slices.Collect(maps.Keys(r.pools))
	maps.DeleteFunc(r.loads, func(_ string, l *load) bool {
		return l.module != nil && l.module.plugins == 0 && !l.module.usedAt.After(since)
	})
	if r.ctx.Err() == nil {
		r.sweeper.Reset(idleTimeout / 3)
	}
	r.mu.Unlock()
	for _, p := range pools {
		p.sweep(since)
	}
}

// enter makes Close wait until the caller calls r.running.Done.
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
	r.sweeper.Stop()
	r.mu.Unlock()
	r.running.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.pools {
		p.close()
	}
	var errs []error
	for _, l := range r.loads {
		errs = append(errs, l.module.code.close())
	}
	clear(r.pools)
	clear(r.loads)
	return errors.Join(errs...)
}
