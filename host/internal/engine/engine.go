// Package engine turns records and clock ticks into windowed results.
package engine

import (
	"errors"
	"hash/maphash"

	"github.com/wasmark/wasmark/host/internal/spec"
)

// Options are the facts about a run that its pipeline file does not hold.
type Options struct {
	Generation        uint64
	Arrival           bool
	Progress          bool
	From, Until       int64
	HasFrom, HasUntil bool
	Emit              func(*Output) error
}

// Engine runs one pipeline.
type Engine struct{}

var errNotBuilt = errors.New("the engine is not built yet")
var seed = maphash.MakeSeed()

func hashKey(k []byte) uint32 { return uint32(maphash.Bytes(seed, k)) }

func New(p *spec.Pipeline, plugin Plugin, o Options) (*Engine, error) { return nil, errNotBuilt }
func Restore(p *spec.Pipeline, plugin Plugin, o Options, snapshot []byte) (*Engine, error) {
	return nil, errNotBuilt
}
func (e *Engine) Process(b *Batch) error                { return errNotBuilt }
func (e *Engine) Tick(now int64) error                  { return errNotBuilt }
func (e *Engine) NextDue() (at int64, ok bool)          { return 0, false }
func (e *Engine) Clock() int64                          { return 0 }
func (e *Engine) EndInput(i int) error                  { return errNotBuilt }
func (e *Engine) Finish() error                         { return errNotBuilt }
func (e *Engine) Snapshot(dst []byte) ([]byte, error)   { return nil, errNotBuilt }
func (e *Engine) Counts() Counts                        { return Counts{} }
func (e *Engine) StateBytes() int64                     { return 0 }
func (e *Engine) OpenWindows() int                      { return 0 }
func (e *Engine) Explain(maxPartitions int) Explanation { return Explanation{} }
