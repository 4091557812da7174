package service

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
)

// LoopCheck returns a function that refuses a pipeline which would read its own output. That counts the pipelines that it has
// accepted before, and is safe for concurrent use. It follows a stream's mirror and sources only if the host may read that
// stream's info.
func (c *Catalog) LoopCheck(ctx context.Context) func(*spec.File) error {
	var mu sync.Mutex
	loops := sync.OnceValue(func() *graph.Loops { return c.newLoops(ctx) })
	return func(f *spec.File) error {
		mu.Lock()
		defer mu.Unlock()
		source, path := loops().Add(&f.Pipeline)
		if path == nil {
			return nil
		}
		hideOutsideScope(path, loops(), access.Of(ctx))
		return f.Errorf(fmt.Sprint("/sources/", source), "this pipeline would feed itself: %s; narrow this source's subjects, "+
			"or write to others", strings.Join(path, " → "))
	}
}

func (c *Catalog) newLoops(ctx context.Context) *graph.Loops {
	var pipelines []*spec.Pipeline
	for _, d := range c.host.PipelinesUnsorted() {
		pipelines = append(pipelines, d.PipelineOrStub())
	}
	known := map[string][]graph.Copy{}
	return graph.NewLoops(pipelines, func(stream string) []graph.Copy {
		if _, ok := known[stream]; !ok {
			origins, _ := c.broker.Origins(ctx, stream) // a stream that does not exist yet copies nothing
			known[stream] = copiesOf(origins)
		}
		return known[stream]
	})
}
