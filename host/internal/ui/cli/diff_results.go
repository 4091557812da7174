package cli

import (
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// diffResults compares the results of each changed pipeline with those of its applied version.
func (r *remote) diffResults(set *changeSet, last string) (differs bool, err error) {
	err = set.each(r, true, func(f *spec.File, a *api.Applied) error {
		switch a.Outcome {
		case api.Unchanged:
			fmt.Fprintf(r.note, "%s is unchanged.\n", f.Name)
			return nil
		case api.Created:
			differs = true
			fmt.Fprintf(r.note, "%s is not applied, so there is nothing to compare it with.\n", f.Name)
			return nil
		case api.Configured, api.Reset:
		}
		progress := newProgressLine(r.note)
		trial := api.Trial{Wasm: set.modules[modulePath(f)], Tables: set.tables[f.Name], Last: last}
		c, err := r.Compare(r.ctx, f, trial, func(records uint64) {
			progress.show(fmt.Sprintf("%s: the two versions have read %s", f.Name, humanize.Count(records, "record")))
		})
		progress.clear()
		if err != nil {
			return err
		}
		differs = differs || c.Differs()
		return r.printComparison(c)
	})
	return differs, err
}

func (r *remote) printComparison(c *api.Comparison) error {
	err := r.report(c, "%s: %d changed, %d added, %d removed and %s the same, from %s", c.Name, c.Changed.Count, c.Added.Count,
		c.Removed.Count, humanize.Count(c.Same, "window"), humanize.Count(c.After.Records, "record"))
	if err != nil || r.json {
		return err
	}
	for _, count := range []struct {
		what          string
		before, after uint64
	}{
		{"records read", c.Before.Records, c.After.Records},
		{"late records", c.Before.Late, c.After.Late},
		{"rejected records", c.Before.Rejected, c.After.Rejected},
		{"windows on which the plugin fails", c.Before.RejectedWindows, c.After.RejectedWindows},
	} {
		if count.before != count.after {
			fmt.Fprintf(r.out, "  %s: %d, and would be %d\n", count.what, count.before, count.after)
		}
	}
	r.printDifferences("changed", &c.Changed)
	r.printDifferences("added", &c.Added)
	r.printDifferences("removed", &c.Removed)
	return nil
}

func (r *remote) printDifferences(how string, d *api.Differences) {
	for _, e := range d.Examples {
		fmt.Fprintf(r.out, "  %s %q from %s to %s\n", how, e.Key, humanize.Time(e.Start), humanize.Time(e.End))
		if e.Before != "" {
			fmt.Fprintln(r.out, "    -", escaped(e.Before))
		}
		if e.After != "" {
			fmt.Fprintln(r.out, "    +", escaped(e.After))
		}
	}
	if more := d.Count - uint64(len(d.Examples)); more > 0 {
		fmt.Fprintf(r.out, "  and %d more %s\n", more, how)
	}
}
