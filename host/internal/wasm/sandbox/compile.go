package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmark/wasmark/host/internal/wasm/rewrite"
)

// code is a compiled module in a wazero runtime of its own, so that it can have
// its own folder in the cache, and a compiler that fails harms no other module.
type code struct {
	cache    wazero.CompilationCache
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
}

// compile lets wazero look for the machine code in dir, and store it there, unless dir is empty.
func compile(ctx context.Context, dir string, wasm []byte, trusted bool) (_ *code, err error) {
	cache := wazero.NewCompilationCache()
	if dir != "" {
		cache, err = wazero.NewCompilationCacheWithDir(dir)
		if err != nil {
			return nil, err
		}
	}
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithCompilationCache(cache)
	c := &code{cache: cache, runtime: wazero.NewRuntimeWithConfig(ctx, config)}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the compiler failed on this module: %v", r)
		}
		if err != nil {
			err = errors.Join(err, c.close())
		}
	}()
	if err := offerImports(ctx, c.runtime); err != nil {
		return nil, fmt.Errorf("offer imports: %w", err)
	}
	// A panic on one of wazero's workers could not be recovered.
	if trusted {
		ctx = experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0))
	}
	c.compiled, err = c.runtime.CompileModule(ctx, wasm)
	if err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, fmt.Errorf("not valid Wasm: %s", printable([]byte(err.Error())))
	}
	return c, nil
}

func offerImports(ctx context.Context, r wazero.Runtime) error {
	i64 := []api.ValueType{api.ValueTypeI64}
	_, err := r.NewHostModuleBuilder(rewrite.RefuelModule).NewFunctionBuilder().
		WithGoFunction(api.GoFunc(refuel), i64, i64).Export(rewrite.RefuelName).Instantiate(ctx)
	if err != nil {
		return err
	}
	wasi := r.NewHostModuleBuilder(wasiModule)
	for name, f := range wasiFunctions {
		wasi.NewFunctionBuilder().WithGoFunction(f, f.params, f.results).Export(name)
	}
	_, err = wasi.Instantiate(ctx)
	return err
}

func (c *code) close() error {
	ctx := context.Background()
	return errors.Join(c.runtime.Close(ctx), c.cache.Close(ctx))
}
