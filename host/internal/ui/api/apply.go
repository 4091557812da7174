package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Restart says whether and how a change starts the pipeline over.
type Restart struct {
	Reset      bool      `json:"reset,omitempty" doc:"Drop the state, and start over as a new generation"`
	From       time.Time `json:"from,omitzero" doc:"With reset: the arrival time to read from"`
	Cascade    bool      `json:"cascade,omitempty" doc:"With reset: the pipelines that read this one start over too"`
	IfRevision *uint64   `json:"if_revision,omitempty" doc:"Refuse unless the pipeline is at this revision; 0 if it must not exist"`
}

// Application is a request to apply a pipeline.
type Application struct {
	Spec    string            `json:"spec" doc:"One pipeline, as YAML"`
	Wasm    []byte            `json:"wasm,omitempty" doc:"The module, if plugin.ref is a file"`
	Digest  string            `json:"digest,omitempty" doc:"In place of wasm: the digest of a module that was sent before"`
	DryRun  bool              `json:"dry_run,omitempty" doc:"Store nothing, and return both sides of the change"`
	Pending []string          `json:"pending,omitempty" doc:"In a dry run: the source pipelines that would be applied first"`
	Tables  map[string][]byte `json:"tables,omitempty" doc:"The content of each table's file, by the table's name"`
	Restart
}

// Outcome is what an apply did to a pipeline or to an outside system.
type Outcome string

// The outcomes.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
	Reset      Outcome = "reset"
)

// The values of [Applied.State], which say what a change does to the open windows.
const (
	StateKept       = "kept"
	StateMigrated   = "migrated"
	StateDropped    = "dropped"
	StateNeedsReset = "needs_reset"
)

// Applied is what a change did, or would do.
type Applied struct {
	Name       string   `json:"name"`
	Outcome    Outcome  `json:"outcome" enum:"created,configured,unchanged,reset"`
	Revision   uint64   `json:"revision"`
	Generation uint64   `json:"generation"`
	State      string   `json:"state,omitempty" enum:"kept,migrated,dropped,needs_reset" doc:"What is to become of the open windows. A migration comes later, and swap_error in the status says if it failed"`
	Cascaded   []string `json:"cascaded,omitempty" doc:"The pipelines that start over with it"`
	Paused     bool     `json:"paused,omitempty" doc:"The change takes effect when the pipeline is resumed"`
	Warnings   []string `json:"warnings,omitempty" doc:"What the change costs, or does not do"`

	MigrationChecked bool            `json:"migration_checked,omitempty" doc:"The plugin has said that it can migrate the windows"`
	Effects          []string        `json:"effects,omitempty" doc:"Sentences on what happens to the plugin and to the open windows"`
	ConfigWarnings   []ConfigWarning `json:"config_warnings,omitempty" doc:"The plugin's doubts about its config"`

	Refusal string    `json:"refusal,omitempty" doc:"In a dry run: why the change needs a reset"`
	Before  *Revision `json:"before,omitempty" doc:"In a dry run"`
	After   *Revision `json:"after,omitempty" doc:"In a dry run"`
}

// ConfigWarning is a plugin's doubt about a config that it accepts.
type ConfigWarning struct {
	Location string `json:"location" doc:"A JSON Pointer into the spec"`
	Message  string `json:"message"`
}

// Apply applies the pipeline in f, and sets a.Spec from it. If the host rejects a part of the spec, the error gives that part's
// line and column in the file. The plugin's warnings about its config are added to Warnings in the same form.
func (c *Client) Apply(ctx context.Context, f *spec.File, a Application) (*Applied, error) {
	a.Spec = string(f.YAML())
	applied, err := Call[Applied](ctx, c, http.MethodPut, pipelinePath(f.Name, ""), a)
	return inFile(f, applied, err)
}

func inFile(f *spec.File, applied *Applied, err error) (*Applied, error) {
	if err == nil {
		for _, w := range applied.ConfigWarnings {
			applied.Warnings = append(applied.Warnings, f.Errorf(w.Location, "%s", w.Message).Error())
		}
	}
	return applied, placeFaults(f, err)
}

// placeFaults gives the faults that a host has found in a spec their places in the file.
func placeFaults(f *spec.File, err error) error {
	p, ok := errors.AsType[*Problem](err)
	if !ok || len(p.Errors) == 0 || slices.ContainsFunc(p.Errors, notInPipeline) {
		return err
	}
	var faults []error
	for _, fault := range p.Errors {
		faults = append(faults, f.ErrorWithin(fault.Location, positionOf(fault), errors.New(fault.Message)))
	}
	return errors.Join(faults...)
}
