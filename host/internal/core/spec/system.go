package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// System is something outside Wasmark that is declared for the lineage graph. It is stored as this JSON.
type System struct {
	Name        string            `json:"name"`
	Type        string            `json:"type"`
	Cluster     string            `json:"cluster,omitempty"`
	Description string            `json:"description,omitempty"`
	Logic       string            `json:"logic,omitempty"`
	Owner       string            `json:"owner,omitempty"`
	Contact     string            `json:"contact,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
	Freshness   time.Duration     `json:"freshness,omitempty"`
	Cadence     string            `json:"cadence,omitempty"`
	WriteMode   string            `json:"write_mode,omitempty"`
	DBT         string            `json:"dbt,omitempty"` // the unique_id of the dbt node that it is
	Reads       []Link            `json:"reads,omitempty"`
	Writes      []Link            `json:"writes,omitempty"`
	Mirrors     []Link            `json:"mirrors,omitempty"`
	YAML        string            `json:"yaml"` // the document, without its comments

	Place Error `json:"-"` // where it was written
}

// Link names one of a system, a stream and a pipeline.
type Link struct {
	System     string            `json:"system,omitempty"`
	Stream     string            `json:"stream,omitempty"`
	Pipeline   string            `json:"pipeline,omitempty"`
	Cluster    string            `json:"cluster,omitempty"`
	Subjects   []string          `json:"subjects,omitempty"`
	Consumer   string            `json:"consumer,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

// Title is the name, with the cluster if there is one. No two systems share it.
func (s *System) Title() string {
	if s.Cluster == "" {
		return s.Name
	}
	return s.Name + "@" + s.Cluster
}

// Fault returns an [*Error] at the system's place.
func (s *System) Fault(err error) error {
	fault := s.Place
	fault.Err = err
	return &fault
}

var systemTypes = []string{"service", "database", "cdc", "topic", "job", "table", "view", "dashboard", "dataset", "stream"}

// ParseSystems reads the systems in data, and refuses a pipeline.
func ParseSystems(filename string, data []byte) ([]*System, error) {
	files, systems, err := ParseAll(filename, data)
	if len(files) > 0 {
		return nil, files[0].Errorf("", "expected a system, as in \"system: checkout\", not a pipeline")
	}
	return systems, err
}

// CheckUniqueSystems reports each system that is declared twice.
func CheckUniqueSystems(systems []*System) (faults error) {
	first := map[string]*System{}
	for _, s := range systems {
		if other, taken := first[s.Title()]; taken {
			faults = errors.Join(faults, s.Fault(fmt.Errorf("%s is already declared at %s:%d; give this one another name or cluster",
				quote(s.Title()), other.Place.Path, other.Place.Line)))
		} else {
			first[s.Title()] = s
		}
	}
	return faults
}

// systemKeys reads the keys of one map of a system.
type systemKeys map[string]Value

func readSystem(r *yamlnode.Report, root *yamlnode.Node) *System {
	doc := Value{report: r, node: root}
	k := systemKeys(doc.Fields("a system", "system", "type", "cluster", "description", "logic", "owner", "contact", "labels", "properties",
		"sla", "cadence", "write_mode", "dbt", "reads", "writes", "mirrors"))
	at := root.Child("system").At
	s := &System{
		Name: k.name("system"), Type: k.choice("type", systemTypes...), Cluster: k.name("cluster"),
		Description: k.text("description"), Logic: k.text("logic"), Owner: k.text("owner"), Contact: k.text("contact"),
		Labels: k.pairs("labels"), Properties: k.pairs("properties"), DBT: k.text("dbt"),
		Cadence: k.choice("cadence", "real_time", "near_real_time", "batch"), WriteMode: k.choice("write_mode", "append", "upsert"),
		Reads: k.links("reads"), Writes: k.links("writes"), Mirrors: k.links("mirrors"),
		YAML: string(root.YAML()), Place: Error{Path: r.Path, Line: at.Line, Column: at.Column},
	}
	if _, ok := k["type"]; !ok && doc.Faults() == 0 {
		r.Addf(at, "type: missing; add one of %s", strings.Join(systemTypes, ", "))
	}
	if s.DBT != "" && strings.Count(s.DBT, ".") < 2 {
		k["dbt"].Failf("dbt: expected a unique_id such as source.shop.raw.orders, not %s", quote(s.DBT))
	}
	if sla, ok := k["sla"]; ok {
		sla := systemKeys(sla.Fields("sla", "freshness"))
		if text := sla.text("freshness"); text != "" && text != "off" {
			var err error
			s.Freshness, err = ParseDuration(text)
			if err != nil {
				sla["freshness"].Failf("sla.freshness: %v", err)
			} else if s.Freshness <= 0 {
				sla["freshness"].Failf("sla.freshness: must be above zero; to turn it off, write off")
			}
		}
	}
	return s
}

func (k systemKeys) text(key string) string {
	v, has := k[key]
	if !has || v.node.Kind == yamlnode.Null {
		return ""
	}
	text, ok := v.Text()
	if !ok {
		v.Failf("%s: expected text, not %s", key, v.Describe())
	}
	return text
}

func (k systemKeys) name(key string) string {
	v, has := k[key]
	if !has {
		return ""
	}
	name, _ := v.Text()
	if strings.TrimSpace(name) == "" || len(name) > limit.LineageNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		v.Failf("%s: expected a name on one line, of up to %d bytes, not %s", key, limit.LineageNameBytes, v.Describe())
	}
	return name
}

func (k systemKeys) choice(key string, options ...string) string {
	v, has := k[key]
	if !has {
		return ""
	}
	text, _ := v.Text()
	word := strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(text))
	if !slices.Contains(options, word) {
		v.Failf("%s: expected one of %s, not %s", key, strings.Join(options, ", "), v.Describe())
	}
	return word
}

func (k systemKeys) pairs(key string) map[string]string {
	v, has := k[key]
	if !has || v.node.Kind == yamlnode.Null {
		return nil
	}
	entries, ok := v.Entries()
	if !ok {
		v.Failf("%s: expected a map such as {tier: gold}, not %s", key, v.Describe())
	}
	pairs := map[string]string{}
	for _, e := range entries {
		pairs[e.Key()] = systemKeys{e.Key(): e}.text(e.Key())
	}
	return pairs
}

// list takes one value for a list of one.
func (k systemKeys) list(key string) []Value {
	v, has := k[key]
	if !has || v.node.Kind == yamlnode.Null {
		return nil
	}
	if items, ok := v.Items(); ok {
		return items
	}
	return []Value{v}
}

func (k systemKeys) links(key string) (links []Link) {
	for _, item := range k.list(key) {
		faults := item.Faults()
		f := systemKeys(item.Fields("an entry of "+key, "system", "stream", "pipeline", "cluster", "subjects", "consumer", "properties"))
		l := Link{
			System: f.name("system"), Stream: f.name("stream"), Pipeline: f.name("pipeline"),
			Cluster: f.name("cluster"), Consumer: f.name("consumer"), Properties: f.pairs("properties"),
		}
		for _, v := range f.list("subjects") {
			subject, _ := v.Text()
			if fault := filterFault(subject); fault != "" {
				v.Failf("subjects: %s %s", v.Describe(), fault)
			}
			l.Subjects = append(l.Subjects, subject)
		}
		switch named := slices.DeleteFunc([]string{l.System, l.Stream, l.Pipeline}, func(name string) bool { return name == "" }); {
		case item.Faults() > faults:
		case len(named) != 1:
			item.Failf("%s: each entry names one system, stream or pipeline; start each with a dash of its own", key)
		case l.Stream != "" && CheckStream(l.Stream) != nil:
			f["stream"].Failf("%v", CheckStream(l.Stream))
		case l.Pipeline != "" && (key != "reads" || l.Cluster != ""):
			item.Failf("%s: a pipeline can only be read, and takes no cluster; name a stream instead", key)
		case l.Stream == "" && len(l.Subjects) > 0:
			item.Failf("%s: subjects go with a stream; remove them", key)
		case l.Consumer != "" && (l.Stream == "" || l.Cluster != "" || key != "reads"):
			item.Failf("%s: a consumer goes under reads, with a stream of the host's own broker", key)
		}
		links = append(links, l)
	}
	return links
}
