package driver

import (
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// None of these limits changes a result.
const (
	// A full batch is large enough to make a call into Wasm cheap, and small enough to stay in a core's cache.
	maxBatchRecords = 4096
	maxBatchBytes   = 64 << 10
	// A batch below this size is extracted in less time than it takes to start a goroutine.
	smallBatchBytes = 2 << 10
	// A batch above this size is not reused, or in time every batch in the pool would have such large buffers.
	maxPooledBytes = 4 * maxBatchBytes
	// Reading pauses at this many unprocessed bytes. It matters only when single records are far larger than a batch.
	maxAheadBytes = 3 * limit.RecordBytes
)

// Full reports whether a batch should take no more records.
func Full(b *engine.Batch) bool { return b.Len() >= maxBatchRecords || b.Bytes() >= maxBatchBytes }

// CheckState returns an error if the engine's state and so many bytes of tables have grown past limits.state.
// Callers check after each batch, and add the advice that suits their command.
func CheckState(e *engine.Engine, p *spec.Pipeline, tables int64) error {
	switch {
	case e.StateBytes()+tables <= p.Limits.State:
		return nil
	case tables > 0:
		return fmt.Errorf("%d open windows and %s of tables take more than %s",
			e.OpenWindows(), humanize.RoundedSize(tables), humanize.Bytes(p.Limits.State))
	}
	return fmt.Errorf("%d open windows take more than %s", e.OpenWindows(), humanize.Bytes(p.Limits.State))
}
