package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/window"
)

// SaveChanges appends about so many bytes of the keyed state that is not saved yet, as a list of [window.Entry], and counts it as
// saved. Input may be processed between calls, and an entry that changes again is given again. Once more is false, the entries
// given so far are the keyed state at this moment. It emits nothing but warnings.
func (e *Engine) SaveChanges(dst []byte, bytes int) (entries []byte, more bool, err error) {
	entries, more = e.store.SaveChanges(dst, bytes)
	if e.eval.err != nil {
		return nil, false, fmt.Errorf("snapshot: %w", e.eval.err)
	}
	return entries, more, nil
}

// SaveAllAgain makes SaveChanges start over, so that the entries which it gave before are no longer needed.
func (e *Engine) SaveAllAgain() { e.store.SaveAllAgain() }

// SavedBytes estimates the size of the entries that SaveChanges would give after SaveAllAgain.
func (e *Engine) SavedBytes() int64 { return e.store.SavedBytes() }

// Expired returns the time up to which entries have expired. See [window.Entry].
func (e *Engine) Expired() int64 { return e.horizon.Expired }

// Load restores a list of entries that SaveChanges gave. The lists must come in the order in which it gave them, after Restore
// and before any input. Their entries count as saved.
func (e *Engine) Load(entries []byte) (err error) {
	var en window.Entry
	for len(entries) > 0 {
		entries, err = en.Decode(entries)
		if err != nil {
			return damaged(err)
		}
		if err := e.loadEntry(&en); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) loadEntry(en *window.Entry) error {
	if en.Kind == window.IDEntry && e.ids == nil {
		return nil // dedupe has been turned off
	}
	if en.Kind != window.IDEntry && !utf8.Valid(en.Key) {
		return damaged(errGarbled)
	}
	err := e.store.Load(en)
	switch {
	case e.eval.err != nil:
		return e.eval.err
	case errors.Is(err, window.ErrTwoGroups):
		return fmt.Errorf("%w: key %q; the source must give all records of a key the same number", err, clipBytes(en.Key))
	case err != nil:
		return damaged(err)
	}
	e.store.Spill()
	return e.eval.err
}

// allEntries returns the whole keyed state, with each entry once.
func (e *Engine) allEntries() ([]byte, error) {
	e.SaveAllAgain()
	entries, _, err := e.SaveChanges(nil, math.MaxInt)
	return entries, err
}

// sortedEntries puts the entries of a whole state in an order that does not depend on what was in memory.
func sortedEntries(list []byte) []byte {
	type entry struct {
		end         int64
		key, stored []byte
	}
	var entries []entry
	var en window.Entry
	for len(list) > 0 {
		rest, _ := en.Decode(list) // the store has just written it
		entries, list = append(entries, entry{en.End, en.Key, list[:len(list)-len(rest)]}), rest
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.end, b.end), bytes.Compare(a.key, b.key), bytes.Compare(a.stored, b.stored))
	})
	var sorted []byte
	for _, en := range entries {
		sorted = append(sorted, en.stored...)
	}
	return sorted
}

// LimitMemory changes Options.StateMemory, and spills at once if the keyed state takes more. It emits nothing but warnings.
func (e *Engine) LimitMemory(bytes int64) error {
	e.store.LimitMemory(bytes)
	e.store.Spill()
	return e.eval.err
}

// OpenWindows returns the number of windows that have events and have not
// expired. For overlapping windows it counts panes, which are what takes memory.
func (e *Engine) OpenWindows() int {
	if e.described != nil {
		return e.described.OpenWindows
	}
	return e.store.Len()
}

// MemoryBytes estimates the memory that windows and partitions take.
func (e *Engine) MemoryBytes() int64 { return e.store.Memory() + e.tracker.Bytes() }

// StateBytes estimates the memory that windows and partitions would take if none had spilled.
func (e *Engine) StateBytes() int64 {
	if e.described != nil {
		return e.described.Bytes
	}
	return e.MemoryBytes() + e.store.Spilled().Bytes
}
