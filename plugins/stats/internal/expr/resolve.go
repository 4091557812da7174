package expr

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
)

// Names says what the fields and aggregates of an expression stand for. Its functions return nodes that came from Resolve or NewInput.
type Names struct {
	Field      func(*Node) (*Node, error)
	Aggregate  func(*Node) (*Node, error)
	Lookup     func(n *Node, table string, key *Node) *Node // nil where there can be none
	Aggregates []string                                     // the names of those
	Warn       func(problem string)                         // is told of what is valid but never meant
}

type resolver struct {
	Names
	done  map[*Node]*Node
	depth int
}

// Resolve returns a checked copy of a tree, whose value can be converted to the given type. Its error is an [*Error].
func Resolve(n *Node, t Type, names Names) (*Node, error) {
	r := resolver{Names: names, done: map[*Node]*Node{}}
	resolved, err := r.resolve(n)
	if err != nil {
		return nil, err
	}
	return resolved, checkType(n, resolved, t)
}

func (r *resolver) resolve(n *Node) (resolved *Node, err error) {
	r.depth++
	if r.depth > MaxDepth {
		return nil, n.Fault(tooDeep)
	}
	resolved = r.done[n]
	switch {
	case resolved != nil:
	case n.ID != ID{} || n.Form == Input: // the caller has resolved this part already
		resolved = n
	case n.Form == Constant:
		resolved = constantNode(n)
	case n.Form == Field:
		resolved, err = r.Field(n)
	case slices.Contains(r.Aggregates, n.Name):
		resolved, err = r.Aggregate(n)
	case n.Name == "lookup":
		resolved, err = r.lookup(n)
	default:
		resolved, err = r.call(n)
	}
	if err != nil {
		return nil, err
	}
	r.depth--
	r.done[n] = resolved
	resolved.uses++
	return resolved, nil
}

func constantNode(n *Node) *Node {
	types := [...]Type{Null: NullType, Bool: BoolType, Number: NumberType, Text: TextType}
	c := &Node{Value: n.Value, Text: n.Text, Type: types[n.Value.Kind], depth: 1}
	c.ID = NewID("constant " + string(c.Value.AppendJSON(nil)))
	return c
}

func (r *resolver) call(n *Node) (*Node, error) {
	f := functions[n.Name]
	switch {
	case f == nil:
		return nil, n.Fault("unknown function " + strconv.Quote(n.Name) + ": " + r.suggestFunction(n.Name))
	case n.Filter != nil:
		return nil, n.Fault("filter can only follow an aggregate: write it right after one, as in sum(x) filter (where x > 0)")
	case n.Star || n.Distinct || len(n.Args) < f.least || len(n.Args) > len(f.params) && !f.repeats:
		return nil, n.Fault(n.Text + " has the wrong arguments: write " + f.usage)
	}
	c := &Node{Form: Call, Name: n.Name, Text: n.Text, Type: f.result}
	var ids []ID
	for _, arg := range n.Args {
		resolved, err := r.resolve(arg)
		if err != nil {
			return nil, err
		}
		c.Args, ids = append(c.Args, resolved), append(ids, resolved.ID)
		c.depth, c.HasInput = max(c.depth, resolved.depth+1), c.HasInput || resolved.HasInput
	}
	if c.depth > MaxDepth {
		return nil, n.Fault(tooDeep)
	}
	c.ID = NewID(c.Name, ids...)
	if f.result == Any {
		c.Type = f.commonType(c)
	}
	for i, need := range f.needs(c, Need{}) {
		if err := checkType(n.Args[i], c.Args[i], need.Type); err != nil {
			return nil, err
		}
	}
	if f.orders(c) && f.result == BoolType && slices.ContainsFunc(c.Args, func(arg *Node) bool { return arg.Type == NullType }) {
		r.Warn("has " + n.Text + ", and a comparison with null is never true or false: write is null or is not null")
	}
	if c.Name == "like" && len(c.Args) == 3 && (c.Args[2].Form != Constant || len(c.Args[2].Value.Text) != 1) {
		return nil, n.Args[2].Fault("escape takes one ASCII character: write escape '!', for example")
	}
	return c, nil
}

func (r *resolver) lookup(n *Node) (*Node, error) {
	switch {
	case n.Star || n.Distinct || n.Filter != nil || len(n.Args) != 2:
		return nil, n.Fault(n.Text + " has the wrong arguments: write lookup('table', key).member")
	case n.Args[0].Form != Constant || n.Args[0].Value.Kind != Text:
		return nil, n.Args[0].Fault("a lookup names its table in single quotes, as in lookup('sectors', symbol)")
	case r.Lookup == nil:
		return nil, n.Fault("a lookup is made for each event: put it into an aggregate, as in last(" + n.Text + ")")
	}
	key, err := r.resolve(n.Args[1])
	if err != nil {
		return nil, err
	}
	resolved := r.Lookup(n, string(n.Args[0].Value.Text), key)
	resolved.isLookup, resolved.depth = true, key.depth+1
	if resolved.depth > MaxDepth {
		return nil, n.Fault(tooDeep)
	}
	return resolved, nil
}

func (r *resolver) suggestFunction(name string) string {
	switch name {
	case "if", "iif":
		return "write case when … then … else … end"
	case "concat":
		return "join texts with ||"
	case "mod":
		return "write a % b"
	case "median":
		return "write percentile(x, 0.5)"
	case "p50", "p90", "p95", "p99", "p999":
		return "write approx_percentile(x, 0." + name[1:] + ")"
	case "count_distinct", "distinct":
		return "write count(distinct x)"
	case "count_if", "countif":
		return "write count(*) filter (where …)"
	case "now", "current_timestamp":
		return "a result never depends on the clock, so use $arrival"
	}
	known := []string{"cast", "lookup"}
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		if strings.HasPrefix(functions[name].usage, name+"(") {
			known = append(known, name)
		}
	}
	known = append(known, r.Aggregates...)
	if suggest.Nearest(name, known) != "" {
		return suggest.Fix(name, known)
	}
	return "if the brackets belong to a field's name, put that in backticks; otherwise " + suggest.Fix(name, known)
}

// checkType refuses a value that no record could make fit its place. The fault is shown at written, which resolved was made from.
func checkType(written, resolved *Node, needed Type) error {
	var fix string
	switch t := resolved.Type; {
	case needed == BoolType && t == NumberType:
		fix = "compare it, as in " + written.Text + " > 0"
	case needed == BoolType && t == TextType && resolved.Form == Constant:
		fix = "compare a field with it, or with several as in x in ('a', " + written.Text + ")"
	case needed == BoolType && t == TextType:
		fix = "compare it, as in " + written.Text + " = 'yes'; to join conditions, write or"
	case needed == NumberType && t == BoolType:
		fix = "write case when " + written.Text + " then 1 else 0 end, or count with count(*) filter (where …)"
	case needed == NumberType && resolved.Form == Constant && t == TextType && !resolved.Value.spellsNumber():
		fix = "write a number, or join texts with ||"
	default:
		return nil
	}
	return written.Fault(written.Text + " is " + resolved.Type.String() + ", but " + needed.String() + " is needed here: " + fix)
}
