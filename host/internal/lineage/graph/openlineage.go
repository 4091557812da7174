package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Producer marks the events that Wasmark sends.
const Producer = "https://github.com/wasmark/wasmark"

// The types of OpenLineage event that the graph tells apart.
const (
	Start    = "START"
	Complete = "COMPLETE"
	Abort    = "ABORT"
	Fail     = "FAIL"
)

// Event is an OpenLineage event about a run, a job or a dataset.
type Event struct {
	Type      string   `json:"eventType,omitempty"`
	Time      string   `json:"eventTime"`
	Producer  string   `json:"producer"`
	SchemaURL string   `json:"schemaURL"`
	Run       run      `json:"run"`
	Job       *entity  `json:"job"`
	Inputs    []entity `json:"inputs"`
	Outputs   []entity `json:"outputs"`
	Dataset   *entity  `json:"dataset,omitempty"`
}

type run struct {
	ID     string `json:"runId"`
	Facets facets `json:"facets,omitempty"`
}

type entity struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Facets    facets `json:"facets,omitempty"`
}

type facets map[string]any

func (f facets) field(facet, name string) any {
	fields, _ := f[facet].(map[string]any)
	return fields[name]
}

func (f facets) text(facet, name string) string {
	text, _ := f.field(facet, name).(string)
	return clipped(text)
}

// add adds a facet, whose schema is given as VERSION/NAME.
func (f facets) add(name, schema string, fields map[string]any) {
	_, definition, _ := strings.Cut(schema, "/")
	fields["_producer"], fields["_schemaURL"] = Producer, "https://openlineage.io/spec/facets/"+schema+".json#/$defs/"+definition
	f[name] = fields
}

// ParseEvent reads and checks an event.
func ParseEvent(data []byte) (*Event, error) {
	e := &Event{}
	if err := decode(data, e); err != nil {
		return nil, fmt.Errorf("read the OpenLineage event: %w", err)
	}
	subject := cmp.Or(e.Job, e.Dataset)
	if subject == nil {
		return nil, errors.New("an OpenLineage event needs a job or a dataset")
	}
	for _, named := range slices.Concat([]entity{*subject}, e.Inputs, e.Outputs) {
		if named.Name == "" || named.Namespace == "" || max(len(named.Name), len(named.Namespace)) > limit.LineageNameBytes {
			return nil, fmt.Errorf("each job and dataset needs a namespace and a name, of up to %d bytes, and one has %.60q and %.60q",
				limit.LineageNameBytes, named.Namespace, named.Name)
		}
	}
	_, err := e.when()
	return e, err
}

// SplitBatch returns the events of a batch, each still to be parsed.
func SplitBatch(data []byte) (events []json.RawMessage, err error) {
	if err := decode(data, &events); err != nil {
		return nil, fmt.Errorf("read the batch, which is a JSON array of OpenLineage events: %w", err)
	}
	if len(events) > limit.LineageBatchEvents {
		return nil, fmt.Errorf("the batch has %d events, and the limit is %d", len(events), limit.LineageBatchEvents)
	}
	return events, nil
}

// when parses the event's time. Some clients send no zone, which is taken to mean UTC.
func (e *Event) when() (time.Time, error) {
	for _, zone := range []string{"Z07:00", "Z0700", ""} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(e.Time, " ", "T", 1)); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("eventTime must be a time such as 2026-03-01T10:00:00Z, not %.60q", e.Time)
}

// Subject returns the ID of the job or dataset that the event is about.
func (e *Event) Subject() string {
	if e.Job != nil {
		return ID(Job, e.Job.Namespace, e.Job.Name)
	}
	return ID(Dataset, e.Dataset.Namespace, e.Dataset.Name)
}

// RunState is what a job's events have said of its runs.
type RunState struct {
	ID        string    // of the run whose datasets the graph has
	Time      time.Time // of the newest event
	Completed time.Time
	Failure   string // of the last run that ended
}

// streamNamespace is the OpenLineage namespace of the host's streams.
func streamNamespace(namespace string) string { return "nats://" + namespace }

func (d *entity) imported(kind, namespace string) Imported {
	n := Imported{
		Key: ID(kind, d.Namespace, d.Name), Code: d.Facets.text("sql", "query"),
		Node: Node{Type: kind, Cluster: d.Namespace, Name: d.Name, Description: d.Facets.text("documentation", "description")},
	}
	if kind == Dataset && d.Namespace == streamNamespace(namespace) {
		stream, subject, _ := strings.Cut(d.Name, "/")
		n.Node = Node{Type: Stream, Name: stream}
		if spec.CheckFilter(subject) == nil {
			n.Subjects = []string{subject}
		}
		return n
	}
	if owners, _ := d.Facets.field("ownership", "owners").([]any); len(owners) > 0 {
		n.Owner = facets{"owner": owners[0]}.text("owner", "name")
	}
	cadences := map[string]string{"BATCH": "batch", "STREAMING": "real_time", "SERVICE": "real_time"}
	n.Cadence = cadences[d.Facets.text("jobType", "processingType")]
	n.Properties = properties("integration", d.Facets.text("jobType", "integration"))
	return n
}

// Merge adds the event to what earlier events said of its job or dataset, and changes neither argument. The datasets of one
// run's events accumulate. The first event of a later run that names any datasets replaces them.
func (e *Event) Merge(before *Import, state RunState, namespace string) (*Import, RunState) {
	when, _ := e.when()
	subject := cmp.Or(e.Job, e.Dataset).imported(Dataset, namespace)
	if e.Job != nil {
		subject = e.Job.imported(Job, namespace)
	}
	var datasets []Imported
	if before != nil {
		sameRun, late := e.Run.ID != "" && e.Run.ID == state.ID, when.Before(state.Time)
		if late && !sameRun {
			return before, state
		}
		old := &before.Nodes[0]
		subject.fill(&old.Node)
		subject.Code = cmp.Or(subject.Code, old.Code)
		if sameRun || len(e.Inputs)+len(e.Outputs) == 0 {
			subject.Reads, subject.Writes, datasets = slices.Clone(old.Reads), slices.Clone(old.Writes), slices.Clone(before.Nodes[1:])
		}
	}
	at := map[string]int{}
	for i, d := range datasets {
		at[d.Key] = i
	}
	add := func(keys []string, given []entity) []string {
		for _, d := range given {
			n := d.imported(Dataset, namespace)
			if i, ok := at[n.Key]; ok {
				n.fill(&datasets[i].Node)
				datasets[i] = n
			} else {
				at[n.Key], datasets = len(datasets), append(datasets, n)
			}
			keys, state.ID = append(keys, n.Key), e.Run.ID
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	}
	subject.Reads, subject.Writes = add(subject.Reads, e.Inputs), add(subject.Writes, e.Outputs)
	if !when.Before(state.Time) {
		state.Time = when
		switch e.Type {
		case Complete:
			state.Completed, state.Failure = when, ""
		case Fail, Abort:
			state.Failure = strings.TrimSuffix("its last run ended with "+e.Type+": "+e.Run.Facets.text("errorMessage", "message"), ": ")
		}
	}
	return &Import{Origin: FromOpenLineage, Name: e.Subject(), Nodes: append([]Imported{subject}, datasets...)}, state
}

// Announcement is a change in a pipeline's run.
type Announcement struct {
	Type, RunID, Cause string
	Time               time.Time
	Pipeline           *spec.Pipeline
	Upstreams          map[string]string // where each source pipeline's results are, as STREAM/FILTER
	Namespace, Version string
}

// Event returns the announcement in OpenLineage's terms. A dataset is STREAM, or STREAM/FILTER.
func (a *Announcement) Event() *Event {
	p := a.Pipeline
	e := &Event{
		Type: a.Type, Time: humanize.Time(a.Time), Producer: Producer,
		SchemaURL: "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
		Run:       run{a.RunID, facets{}}, Job: &entity{a.Namespace, p.Name, facets{}}, Inputs: []entity{}, Outputs: []entity{},
	}
	e.Job.Facets.add("jobType", "2-0-4/JobTypeJobFacet", map[string]any{
		"processingType": "STREAMING", "integration": "WASMARK", "jobType": "JOB",
	})
	e.Run.Facets.add("processing_engine", "1-1-1/ProcessingEngineRunFacet", map[string]any{"name": "Wasmark", "version": a.Version})
	if p.Description != "" {
		e.Job.Facets.add("documentation", "1-0-1/DocumentationJobFacet", map[string]any{"description": p.Description})
	}
	if p.Owner != "" {
		e.Job.Facets.add("ownership", "1-0-1/OwnershipJobFacet", map[string]any{"owners": []any{map[string]any{"name": p.Owner}}})
	}
	if a.Type == Fail {
		e.Run.Facets.add("errorMessage", "1-0-1/ErrorMessageRunFacet", map[string]any{"message": a.Cause, "programmingLanguage": "GO"})
	}
	dataset := func(name string) entity { return entity{Namespace: streamNamespace(a.Namespace), Name: name} }
	for _, source := range p.Sources {
		if len(source.Subjects) == 0 {
			e.Inputs = append(e.Inputs, dataset(cmp.Or(a.Upstreams[source.Pipeline], source.Origin())))
		}
		for _, subject := range source.Subjects {
			e.Inputs = append(e.Inputs, dataset(source.Stream+"/"+subject))
		}
	}
	for _, subject := range outputs(p) {
		e.Outputs = append(e.Outputs, dataset(p.Sink.Stream+"/"+subject))
	}
	return e
}
