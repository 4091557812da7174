package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Trial is a new version of a pipeline, to be compared with the applied one.
type Trial struct {
	Spec   string            `json:"spec" doc:"One pipeline, as YAML"`
	Wasm   []byte            `json:"wasm,omitempty" doc:"The module, if plugin.ref is a file"`
	Tables map[string][]byte `json:"tables,omitempty" doc:"The content of each table's file, by the table's name"`
	Last   string            `json:"last,omitempty" doc:"Read only the records that arrived within this duration, such as 1h"`
}

// ComparisonLine is one line of the reply to a Trial. The last has a comparison or an error.
type ComparisonLine struct {
	Records    uint64      `json:"records" doc:"How many records the two versions have read so far, one after the other"`
	Comparison *Comparison `json:"comparison,omitempty"`
	Error      string      `json:"error,omitempty"`
}

// Comparison says how the results of two versions differ. Each window counts once, with its last value.
type Comparison struct {
	Name    string      `json:"name"`
	Same    uint64      `json:"same"`
	Added   Differences `json:"added"`
	Removed Differences `json:"removed"`
	Changed Differences `json:"changed"`
	Before  Counts      `json:"before"`
	After   Counts      `json:"after"`
}

// Differs reports whether any window differs.
func (c *Comparison) Differs() bool { return c.Added.Count+c.Removed.Count+c.Changed.Count > 0 }

// Differences counts the windows that differ in one way.
type Differences struct {
	Count    uint64       `json:"count"`
	Examples []Difference `json:"examples,omitempty" doc:"The first few"`
}

// Difference is a window whose value differs.
type Difference struct {
	Key    string    `json:"key"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Before string    `json:"before,omitempty" doc:"JSON as text, cut short if it is long"`
	After  string    `json:"after,omitempty" doc:"Likewise"`
}

// Compare compares the pipeline in f with the applied one, and sets t.Spec from it. Its errors are as those of [Client.Apply].
func (c *Client) Compare(ctx context.Context, f *spec.File, t Trial, progress func(records uint64)) (*Comparison, error) {
	t.Spec = string(f.YAML())
	body, err := c.send(ctx, http.MethodPost, pipelinePath(f.Name, "/compare"), t)
	if err != nil {
		return nil, placeFaults(f, err)
	}
	defer body.Close()
	var comparison *Comparison
	err = readLines(body, func(line *ComparisonLine) (last bool, err error) {
		if line.Error != "" {
			return true, errors.New(line.Error)
		}
		progress(line.Records)
		comparison = line.Comparison
		return comparison != nil, nil
	})
	return comparison, err
}
