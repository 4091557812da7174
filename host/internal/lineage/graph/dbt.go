package graph

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Manifest is the part of dbt's manifest.json that the graph uses.
type Manifest struct {
	Metadata struct {
		Schema  string `json:"dbt_schema_version"`
		Project string `json:"project_name"`
	} `json:"metadata"`
	Nodes          map[string]dbtNode `json:"nodes"`
	Sources        map[string]dbtNode `json:"sources"`
	Exposures      map[string]dbtNode `json:"exposures"`
	Metrics        map[string]dbtNode `json:"metrics"`
	SemanticModels map[string]dbtNode `json:"semantic_models"`
	SavedQueries   map[string]dbtNode `json:"saved_queries"`
	Functions      map[string]dbtNode `json:"functions"`
	Groups         map[string]dbtNode `json:"groups"`
}

type dbtNode struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	Relation    string         `json:"relation_name,omitempty"`
	Code        string         `json:"raw_code,omitempty"`
	Group       string         `json:"group,omitempty"`
	Tags        []string       `json:"tags,omitempty"`
	Meta        map[string]any `json:"meta,omitempty"`
	SourceMeta  map[string]any `json:"source_meta,omitempty"`
	Owner       struct {
		Name  string `json:"name"`
		Email any    `json:"email"`
	} `json:"owner,omitzero"`
	Config    map[string]any `json:"config,omitempty"`
	DependsOn struct {
		Nodes []string `json:"nodes"`
	} `json:"depends_on"`

	FQN           []string `json:"fqn,omitempty"`
	Path          string   `json:"original_file_path,omitempty"`
	PatchPath     string   `json:"patch_path,omitempty"`
	Access        string   `json:"access,omitempty"`
	Version       any      `json:"version,omitempty"` // a number or a text
	LatestVersion any      `json:"latest_version,omitempty"`
}

func (d *dbtNode) configText(key string) string {
	text, _ := d.Config[key].(string)
	return text
}

// decode unmarshals JSON, and rewrites the errors for the person who supplied the file.
func decode(data []byte, v any) error {
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(e.Field, "the whole"), e.Value)
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON in UTF-8: line %d: %w", 1+bytes.Count(data[:e.Offset], []byte("\n")), err)
	}
	return err
}

// ParseManifest reads a manifest.json.
func ParseManifest(data []byte) (*Manifest, error) {
	m := &Manifest{}
	err := decode(data, m)
	switch {
	case err != nil && m.Metadata.Schema == "":
		return nil, fmt.Errorf("read the dbt manifest: %w", err)
	case !strings.Contains(m.Metadata.Schema, "/manifest/"):
		return nil, errors.New("this is not a dbt manifest: give target/manifest.json, which `dbt parse` writes")
	case err != nil:
		return nil, fmt.Errorf("read the dbt manifest: %w", err)
	case m.Metadata.Project == "":
		return nil, errors.New("the manifest has no metadata.project_name: write it with dbt 1.6 or later")
	}
	maps.DeleteFunc(m.Nodes, func(id string, _ dbtNode) bool {
		kind, _, _ := strings.Cut(id, ".")
		return kind == "test" || kind == "operation" || kind == "analysis"
	})
	return m, nil
}

// texts returns a JSON value that is a text or a list of them.
func texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	}
	return all
}

func (d *dbtNode) meta(key string) []string {
	configured, _ := d.Config["meta"].(map[string]any)
	for _, meta := range []map[string]any{configured, d.Meta, d.SourceMeta} {
		if meta[key] != nil {
			return texts(meta[key])
		}
	}
	return nil
}

func clipped(text string) string { return humanize.Truncate(text, limit.LineageTextBytes) }

// Import converts the manifest. A node's cluster is its dbt package.
func (m *Manifest) Import() (*Import, error) {
	groups := map[string]dbtNode{}
	for _, id := range slices.Sorted(maps.Keys(m.Groups)) {
		groups[m.Groups[id].Name] = m.Groups[id]
	}
	result := &Import{Origin: FromDBT, Name: m.Metadata.Project}
	for _, nodes := range []map[string]dbtNode{m.Sources, m.Functions, m.Nodes, m.SemanticModels, m.Metrics, m.SavedQueries, m.Exposures} {
		for _, id := range slices.Sorted(maps.Keys(nodes)) {
			d, parts := nodes[id], strings.SplitN(id, ".", 3)
			if len(parts) < 3 || parts[2] == "" || len(id) > limit.LineageNameBytes {
				return nil, fmt.Errorf("%.100q in the manifest is not a unique_id such as model.shop.orders, of up to %d bytes",
					id, limit.LineageNameBytes)
			}
			owner, made := d.Owner, d.configText("materialized")
			if d.Group != "" {
				owner = groups[d.Group].Owner
			}
			n := Node{
				Type: Table, Cluster: parts[1], Name: parts[2], Description: clipped(d.Description), Cadence: "batch",
				Owner:      cmp.Or(strings.Join(d.meta("owner"), ", "), owner.Name, d.Group),
				Contact:    cmp.Or(strings.Join(d.meta("contact"), ", "), strings.Join(texts(owner.Email), ", ")),
				Properties: properties("dbt", id, "relation", d.Relation, "materialized", made), Labels: map[string]string{},
			}
			for _, tag := range d.Tags {
				n.Labels[tag] = ""
			}
			switch {
			case parts[0] == "source":
				n.Cadence = ""
			case parts[0] == "exposure":
				n.Type, n.Cadence = "dashboard", ""
			case parts[0] == "function":
				n.Type, n.Cadence = "function", ""
			case parts[0] == "metric" || parts[0] == "semantic_model" || parts[0] == "saved_query":
				n.Type, n.Name, n.Cadence = Dataset, parts[0]+"."+n.Name, ""
			case made == "view" || made == "ephemeral" || made == "materialized_view":
				n.Type, n.Cadence = "view", ""
			case made == "incremental" && d.Config["unique_key"] == nil:
				n.WriteMode = "append"
			case made == "incremental" || made == "snapshot":
				n.WriteMode = "upsert"
			}
			result.Nodes = append(result.Nodes, Imported{
				Node: n, Key: id, Code: clipped(d.Code), Reads: d.DependsOn.Nodes, FedBy: d.meta("wasmark"), DBT: d.selectable(parts[0]),
			})
		}
	}
	return result, nil
}
