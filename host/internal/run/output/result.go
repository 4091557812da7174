package output

import (
	"encoding/json"
	"time"
)

// Result is the JSON of a result, for those who read it back. Package engine writes it.
type Result struct {
	Pipeline   string          `json:"pipeline"`
	Key        string          `json:"key"`
	Start      time.Time       `json:"start"`
	End        time.Time       `json:"end"`
	Timing     string          `json:"timing"`
	Generation uint64          `json:"generation"`
	Revision   uint64          `json:"revision"`
	Final      bool            `json:"final"`
	Partial    bool            `json:"partial,omitempty"`
	Deleted    bool            `json:"deleted,omitempty"` // a recompute has found that the window has no result
	Replaces   []Bounds        `json:"replaces,omitempty"`
	Value      json.RawMessage `json:"value"`
}

// Bounds are those of a window.
type Bounds struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// ReadResult decodes a result, and reports whether data is one.
func ReadResult(data []byte) (r Result, ok bool) {
	ok = json.Unmarshal(data, &r) == nil && r.Timing != ""
	return r, ok
}
