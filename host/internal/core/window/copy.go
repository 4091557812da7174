package window

import (
	"bytes"
	"math"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Part is a copy of one key's pane or session.
type Part struct {
	Span
	Accumulator []byte
	Failed      bool   // Accumulator is the reason why the plugin failed
	Values      []byte // the frames of the values that have yet to be added to it
}

// KeyParts are the first of a key's parts, in order.
type KeyParts struct {
	Parts []Part
	Until int64 // the start of the first part that is left out, or Never
	bytes int
}

// addPart copies an accumulator, and reports whether there was room for it.
func addPart[A any](k *KeyParts, v Evaluator[A], span Span, acc *A) bool {
	if len(k.Parts) == limit.KeyParts || k.bytes >= limit.KeyPartBytes {
		k.Until = span.Start
		return false
	}
	data, failed := v.Read(acc)
	p := Part{Span: span, Accumulator: bytes.Clone(data), Failed: failed, Values: v.Postponed(acc)}
	k.Parts, k.bytes = append(k.Parts, p), k.bytes+len(p.Accumulator)+len(p.Values)
	return true
}

func (f *fixed[A]) CopyParts(key []byte) KeyParts {
	copied, hash := KeyParts{Until: Never}, Hash(key)
	for p := range f.panes.all {
		if c := lookUp(f, p, key, hash); c != nil && !addPart(&copied, f.Evaluator, p.Span, &c.acc) {
			break
		}
	}
	return copied
}

func (s *sessions[A]) CopyParts(key []byte) KeyParts {
	copied, k := KeyParts{Until: Never}, s.lookUp(key, Hash(key))
	if k == nil {
		return copied
	}
	s.fetchTouching(k, Span{math.MinInt64 + 1, Never - 1})
	for w := range k.sessions.all {
		if !addPart(&copied, s.Evaluator, w.Span, &w.acc) {
			break
		}
	}
	return copied
}

// CopyParts is as for a [Store].
func (s *ByKey[A]) CopyParts(key []byte) KeyParts {
	copied, k := KeyParts{Until: Never}, s.find(key, Hash(key))
	if k == nil {
		return copied
	}
	for _, p := range k.parts {
		if !addPart(&copied, s.Evaluator, p.Span, &p.acc) {
			break
		}
	}
	return copied
}
