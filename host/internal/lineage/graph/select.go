package graph

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// ErrSelector marks a selector that cannot be read.
var ErrSelector = errors.New("write NAME, +NAME, NAME+, 2+NAME+1 or @NAME, with a space for \"or\" and a comma for \"and\"")

// unsupportedMethodError is an [ErrSelector] for one of dbt's methods.
type unsupportedMethodError struct{ method, why string }

func (e unsupportedMethodError) Error() string {
	return fmt.Sprintf("dbt's method %s: is not supported, because it %s; `dbt ls` gives the names that it picks", e.method, e.why)
}

func (e unsupportedMethodError) Is(target error) bool { return target == ErrSelector }

var selectorPattern = regexp.MustCompile(`^(@?)(?:(\d{0,6})(\+))?([^+@].*?)(?:(\+)(\d{0,6}))?$`)

// Select returns the nodes that the selectors pick, or all if there is none, and the edges between them.
func (g *Graph) Select(selectors, exclude string, live Live) (*View, error) {
	named := map[int]bool{}
	depths, err := g.union(selectors, named)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(selectors) == "" {
		for node := range g.nodes {
			depths[node] = 0
		}
	}
	for group := range strings.FieldsSeq(exclude) {
		excluded, err := g.union(group, map[int]bool{})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		for node := range excluded {
			delete(depths, node)
		}
	}
	p := part{depths, map[int]bool{}}
	for node := range depths {
		for _, edge := range g.edgesOf[node][down] {
			if _, ok := depths[g.ends[edge][down]]; ok {
				p.edges[edge] = true
			}
		}
	}
	maps.DeleteFunc(named, func(node int, _ bool) bool { _, kept := depths[node]; return !kept })
	return g.view(p, slices.Sorted(maps.Keys(named)), live), nil
}

// union returns the selected nodes with their depths, and adds those that a term itself names to named.
func (g *Graph) union(selectors string, named map[int]bool) (map[int]int, error) {
	all := map[int]int{}
	for group := range strings.FieldsSeq(selectors) {
		var common map[int]int
		for term := range strings.SplitSeq(group, ",") {
			picked, err := g.term(term, named)
			if err != nil {
				return nil, err
			}
			if common == nil {
				common = picked
			}
			maps.DeleteFunc(common, func(node, _ int) bool { _, ok := picked[node]; return !ok })
		}
		maps.Copy(all, common)
	}
	return all, nil
}

func (g *Graph) term(term string, named map[int]bool) (map[int]int, error) {
	m := selectorPattern.FindStringSubmatch(term)
	if m == nil || !utf8.ValidString(term) || m[1] != "" && m[3] != "" {
		return nil, fmt.Errorf("%q is not a selector: %w", term, ErrSelector)
	}
	starts, err := g.matching(m[4])
	if err != nil {
		return nil, err
	}
	depths := map[int]int{}
	for _, p := range starts {
		depths[p.node], named[p.node] = 0, true
	}
	reach := func(from []location, d direction, steps string) {
		most, err := strconv.Atoi(steps)
		if err != nil {
			most = len(g.edges)
		}
		g.walk(from, d, func(node, depth int) bool {
			if _, seen := depths[node]; !seen && depth <= most {
				depths[node] = depth * d.sign()
			}
			return depth < most
		})
	}
	if m[3] != "" {
		reach(starts, up, m[2])
	}
	if m[5] != "" || m[1] != "" {
		reach(starts, down, m[6])
	}
	if m[1] != "" {
		for _, node := range slices.Sorted(maps.Keys(depths)) {
			// The whole of a stream would bring in all that writes to it.
			if g.nodes[node].Type != Stream {
				starts = append(starts, whole(node))
			}
		}
		reach(starts, up, "")
	}
	return depths, nil
}

func (g *Graph) matching(pattern string) (locations []location, err error) {
	method, value, _ := strings.Cut(pattern, ":")
	fields := map[string]func(n *Node) []string{
		"type":    func(n *Node) []string { return []string{n.Type} },
		"owner":   func(n *Node) []string { return []string{n.Owner} },
		"cluster": func(n *Node) []string { return []string{n.Cluster} },
		"label":   labelTexts,
		"tag":     labelTexts,
	}[method]
	inDBT := func(*dbtResource) bool { return false }
	if fields == nil {
		value, fields = pattern, func(n *Node) []string { return []string{n.Name, n.ID, n.ID[len(n.Type)+1:]} }
		inDBT = dbtMatcher(pattern)
	}
	wanted, names := newGlob(value), make([]string, len(g.nodes))
	for i, n := range g.nodes {
		names[i] = n.Name
		if slices.ContainsFunc(fields(n), wanted.matches) || slices.ContainsFunc(n.dbt, inDBT) {
			locations = append(locations, whole(i))
		}
	}
	if len(locations) > 0 {
		return locations, nil
	}
	if why := unsupportedMethods[method]; why != "" && method != pattern {
		return nil, unsupportedMethodError{method, why}
	}
	if meant := spec.Suggest(pattern, names); meant != "" {
		return nil, fmt.Errorf("%q is %w; did you mean %q?", pattern, ErrNotFound, meant)
	}
	return nil, fmt.Errorf("%q is %w; `wasmark lineage` shows all that is", pattern, ErrNotFound)
}

// labelTexts returns each label as key, and as key=value.
func labelTexts(n *Node) (texts []string) {
	for key, value := range n.Labels {
		texts = append(texts, key, key+"="+value)
	}
	return texts
}

// One returns the only node that has a name or an ID.
func (g *Graph) One(name string, fits func(*Node) bool) (*Node, error) {
	if n := g.Node(name); n != nil && fits(n) {
		return n, nil
	}
	var one *Node
	for _, n := range g.nodes {
		if (n.Name == name || n.ID[len(n.Type)+1:] == name) && fits(n) {
			if one != nil {
				return nil, fmt.Errorf("%q alone is %w: write %s or %s", name, ErrNotFound, one.ID, n.ID)
			}
			one = n
		}
	}
	if one == nil {
		return nil, fmt.Errorf("%q is %w as an outside system", name, ErrNotFound)
	}
	return one, nil
}

// Between returns the ID of an edge from one node to another, each given by its name or its ID.
func (g *Graph) Between(from, to string) (string, error) {
	is := func(node int, name string) bool {
		n := g.nodes[node]
		return n.ID == name || n.Name == name || n.ID[len(n.Type)+1:] == name
	}
	for i, ends := range g.ends {
		if is(ends[up], from) && is(ends[down], to) {
			return g.edges[i].ID, nil
		}
	}
	return "", fmt.Errorf("an edge from %q to %q is %w", from, to, ErrNotFound)
}
