package graph

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Selectable is what dbt's selector methods need to know of a node beyond its unique_id.
type Selectable struct {
	FQN       []string
	Path      string
	PatchPath string // of the YAML file that describes it
	Group     string
	Access    string
	Version   string              // of a model: latest, prerelease, old or none
	Config    map[string][]string // by the keys that lead to the values, with dots between
}

func (d *dbtNode) selectable(kind string) *Selectable {
	_, patchPath, _ := strings.Cut(d.PatchPath, "://")
	s := &Selectable{
		FQN: d.FQN, Path: withSlashes(d.Path), PatchPath: withSlashes(patchPath),
		Group: cmp.Or(d.Group, d.configText("group")), Access: d.Access, Config: map[string][]string{},
	}
	if kind == "model" {
		s.Version = versionStatus(d.Version, d.LatestVersion)
	}
	for key, value := range d.Config {
		s.addConfig(key, value)
	}
	return s
}

// withSlashes converts a path from a manifest that was written on Windows.
func withSlashes(path string) string { return strings.ReplaceAll(path, `\`, "/") }

// addConfig keeps the values that a selector can match, which are short texts and booleans.
func (s *Selectable) addConfig(key string, value any) {
	if len(key) > limit.LineageConfigBytes {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for inner, value := range value {
			s.addConfig(key+"."+inner, value)
		}
	case []any:
		for _, item := range value {
			if _, nested := item.(map[string]any); !nested {
				s.addConfig(key, item)
			}
		}
	case bool:
		s.Config[key] = append(s.Config[key], strconv.FormatBool(value))
	case string:
		if len(value) <= limit.LineageConfigBytes {
			s.Config[key] = append(s.Config[key], value)
		}
	}
}

// versionStatus compares versions as numbers if both are, and otherwise as text.
func versionStatus(version, latest any) string {
	if version == nil {
		return "none"
	}
	if latest == nil {
		return "latest"
	}
	own, newest := fmt.Sprint(version), fmt.Sprint(latest)
	order := strings.Compare(own, newest)
	if a, err := strconv.ParseFloat(own, 64); err == nil {
		if b, err := strconv.ParseFloat(newest, 64); err == nil {
			order = cmp.Compare(a, b)
		}
	}
	return []string{"old", "latest", "prerelease"}[order+1]
}

// dbtResource is a node of an imported project, as dbt sees it.
type dbtResource struct {
	Selectable
	project   string
	kind      string // dbt's resource type
	pkg, name string // a source's name is SOURCE.TABLE
	versioned bool   // the last part of its FQN is the version
}

var versionSuffix = regexp.MustCompile(`^(.+)\.(v\d[\w.]*)$`)

func newDBTResource(project string, m *Imported) *dbtResource {
	r := &dbtResource{project: project}
	kind, rest, _ := strings.Cut(m.Key, ".")
	r.kind = kind
	r.pkg, r.name, _ = strings.Cut(rest, ".")
	if m.DBT != nil {
		r.Selectable = *m.DBT
	}
	if len(r.FQN) > 0 {
		r.versioned = r.Version != "" && r.Version != "none" && len(r.FQN) > 2
		return r
	}
	// An earlier release imported it, and the unique_id is all there is.
	r.FQN = []string{r.pkg, r.name}
	if parts := versionSuffix.FindStringSubmatch(r.name); parts != nil && kind == "model" {
		r.FQN, r.versioned = []string{r.pkg, parts[1], parts[2]}, true
	}
	return r
}

// unsupportedMethods says why some of dbt's selector methods cannot work on the graph.
var unsupportedMethods = map[string]string{
	"state":         "needs an earlier manifest to compare with",
	"result":        "needs the results of a run",
	"source_status": "needs the results of a freshness check",
	"selector":      "needs the project's selectors.yml",
	"test_name":     "picks tests, which are not in the graph",
	"test_type":     "picks tests, which are not in the graph",
	"unit_test":     "picks tests, which are not in the graph",
}

// dbtMatcher returns a function that reports whether dbt would pick a resource for a selector, with or without a method.
func dbtMatcher(selector string) func(*dbtResource) bool {
	method, value, explicit := strings.Cut(selector, ":")
	if !explicit {
		method, value = defaultMethod(selector), selector
	}
	if key, ok := strings.CutPrefix(method, "config."); ok {
		if strings.EqualFold(value, "true") || strings.EqualFold(value, "false") {
			return func(r *dbtResource) bool {
				return slices.ContainsFunc(r.Config[key], func(set string) bool { return strings.EqualFold(set, value) })
			}
		}
		return func(r *dbtResource) bool { return slices.Contains(r.Config[key], value) }
	}
	pattern := newGlob(value)
	switch method {
	case "fqn":
		return fqnMatcher(value)
	case "path":
		return pathMatcher(value)
	case "file":
		return func(r *dbtResource) bool {
			file := path.Base(r.Path)
			return r.Path != "" && (pattern.matches(file) || pattern.matches(strings.TrimSuffix(file, path.Ext(file))))
		}
	case "package":
		return func(r *dbtResource) bool { return pattern.matches(r.pkg) || value == "this" && r.pkg == r.project }
	case "group":
		return func(r *dbtResource) bool { return r.Group != "" && pattern.matches(r.Group) }
	case "resource_type":
		return func(r *dbtResource) bool { return r.kind == value }
	case "access":
		return func(r *dbtResource) bool { return r.Access != "" && r.Access == value }
	case "version":
		return func(r *dbtResource) bool { return r.Version != "" && r.Version == value }
	case "source":
		if !strings.Contains(value, ".") {
			value += ".*"
		}
		return nameMatcher(method, value, 2)
	case "exposure", "metric", "semantic_model", "saved_query", "function":
		return nameMatcher(method, value, 1)
	}
	return func(*dbtResource) bool { return false }
}

func defaultMethod(value string) string {
	switch {
	case strings.ContainsAny(value, `/\`):
		return "path"
	case slices.Contains([]string{".sql", ".py", ".csv"}, strings.ToLower(path.Ext(value))):
		return "file"
	}
	return "fqn"
}

// nameMatcher matches resources of one kind, whose names have a number of parts. value may have the package before those.
func nameMatcher(kind, value string, nameParts int) func(*dbtResource) bool {
	var patterns []glob
	for part := range strings.SplitSeq(value, ".") {
		patterns = append(patterns, newGlob(part))
	}
	if len(patterns) == nameParts {
		patterns = slices.Insert(patterns, 0, newGlob("*"))
	}
	return func(r *dbtResource) bool {
		return r.kind == kind && slices.EqualFunc(patterns, strings.SplitN(r.pkg+"."+r.name, ".", 1+nameParts), glob.matches)
	}
}

// pathMatcher matches a resource's file, a folder above it, or the YAML file that describes it.
func pathMatcher(value string) func(*dbtResource) bool {
	pattern := newPathGlob(path.Clean(withSlashes(value)))
	return func(r *dbtResource) bool {
		if r.Path == "" {
			return false
		}
		for at := r.Path; !pattern.matches(at); at = path.Dir(at) {
			if at == path.Dir(at) {
				return r.PatchPath != "" && pattern.matches(r.PatchPath)
			}
		}
		return true
	}
}

// fqnMatcher matches a resource's name, or the start of its fully qualified name with or without the package.
// Parts are compared one by one up to the first wildcard, and from there on as one pattern.
func fqnMatcher(value string) func(*dbtResource) bool {
	parts := strings.Split(value, ".")
	plain := slices.IndexFunc(parts, func(part string) bool { return strings.ContainsAny(part, "*?[]") })
	if plain < 0 {
		plain = len(parts)
	}
	rest := newGlob(strings.Join(parts[plain:], "."))
	startsWithValue := func(fqn []string) bool {
		return len(fqn) >= len(parts) && slices.Equal(fqn[:plain], parts[:plain]) &&
			(plain == len(parts) || rest.matches(strings.Join(fqn[plain:], ".")))
	}
	nameAndVersion := strings.Join(parts[max(len(parts)-2, 0):], "_")
	return func(r *dbtResource) bool {
		if r.kind == "source" {
			return false
		}
		name := r.FQN[len(r.FQN)-1]
		if r.versioned {
			version := name
			name = r.FQN[len(r.FQN)-2]
			if name+"_"+version == nameAndVersion {
				return true
			}
		}
		fqn := strings.Split(strings.Join(r.FQN, "."), ".")
		return name == value || startsWithValue(fqn) || startsWithValue(fqn[1:])
	}
}
