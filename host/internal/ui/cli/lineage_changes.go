package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// declare sends the systems, and returns the IDs of those that differ from what was stored.
func (r *remote) declare(systems []*spec.System, dryRun bool) (changed []string, faults error) {
	for _, s := range systems {
		d, err := r.Declare(r.ctx, s, dryRun)
		if err != nil && !isRefusal(err) {
			return changed, errors.Join(faults, err)
		}
		differs := d.Outcome != api.Unchanged
		switch {
		case err != nil:
			faults = errors.Join(faults, s.Fault(err))
			continue
		case !dryRun:
			err = r.report(d, "system %s %s", d.System, d.Outcome)
		case differs && !r.json:
			r.printLines(d.System+" (as stored)", d.Before, s.Place.Path, s.YAML)
			fallthrough
		case r.json:
			err = r.report(d, "System %s would be %s.", d.System, d.Outcome)
		}
		faults = errors.Join(faults, err)
		if differs {
			changed = append(changed, graph.ID(s.Type, s.Cluster, s.Name))
		}
	}
	return changed, faults
}

// pruneSystems forgets the declared systems that --prune covers and the files lack, and returns their IDs.
func (s *changeSet) pruneSystems(r *remote, dryRun bool) (pruned []string, err error) {
	if !s.prune {
		return nil, nil
	}
	selector, err := spec.ParseSelector(s.selector)
	if err != nil {
		return nil, err
	}
	all, err := r.Lineage(r.ctx, "", "")
	if err != nil {
		return nil, err
	}
	for _, n := range all.Nodes {
		title := graph.Title(n.Cluster, n.Name)
		given := slices.ContainsFunc(s.systems, func(system *spec.System) bool { return system.Title() == title })
		if given || n.Origin != graph.FromDeclaration || !selector.Matches(n.Labels) {
			continue
		}
		text := "System %s would be pruned."
		if !dryRun {
			text = "system %s pruned"
			_, err = r.Forget(r.ctx, n.ID)
		}
		if err == nil {
			err = r.report(map[string]string{"system": title, "outcome": "pruned"}, text, title)
		}
		if err != nil {
			return pruned, err
		}
		pruned = append(pruned, n.ID)
	}
	return pruned, nil
}

func pipelineIDs(names ...string) (ids []string) {
	for _, name := range names {
		ids = append(ids, graph.ID(graph.Pipeline, "", name))
	}
	return ids
}

const shownAffected = 20

// lookUpAffected asks what is downstream of the nodes, and returns a function that prints the answer to standard error. If the
// lookup fails, that function prints a note, and the command still succeeds.
func (r *remote) lookUpAffected(ids []string) (show func()) {
	if len(ids) == 0 {
		return func() {}
	}
	impact, err := r.Affected(r.ctx, ids)
	return func() {
		if err != nil {
			fmt.Fprintln(r.note, "What is downstream is not known:", escaped(err.Error()))
		}
		if impact.Total == 0 {
			return
		}
		var rows [][]string
		for _, n := range impact.Nodes[:min(len(impact.Nodes), shownAffected)] {
			rows = append(rows, []string{"  " + n.ID, cmp.Or(n.Owner, "no owner")})
		}
		fmt.Fprintf(r.note, "Affected downstream (%d):\n", impact.Total)
		_ = printRows(r.note, rows) // errors in writing to standard error are ignored
		if more := impact.Total - len(rows); more > 0 {
			fmt.Fprintf(r.note, "  and %d more, which `wasmark lineage NAME+` shows\n", more)
		}
		var owners []string
		for _, o := range impact.Owners {
			if len(o.Contacts) > 0 {
				o.Name += " (" + strings.Join(o.Contacts, ", ") + ")"
			}
			owners = append(owners, o.Name)
		}
		if len(owners) > 0 {
			fmt.Fprintln(r.note, "Tell:", escaped(strings.Join(owners, ", ")))
		}
	}
}
