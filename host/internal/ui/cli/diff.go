package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// The exit statuses of diff, which are kubectl's.
const (
	exitDiffers    = 1
	exitDiffFailed = 2
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff -f FILE_OR_DIR...",
		Short: "Show what apply would change, and whether the open windows are kept",
		Long: `Show what apply, given the same flags, would change, and whether the open windows
are kept. The exit status is 0 if nothing differs, 1 if something does, and 2 on an error.

--results runs the applied version and the file's over the stored input, and shows the
windows whose results differ. It publishes nothing. Only results then count for the exit status.`,
		Example: "  wasmark diff -f pipelines/\n  wasmark diff -f orders.yaml --results --last 1h",
	}
	set := addChangeSetFlags(cmd)
	results := cmd.Flags().Bool("results", false, "compare the results, and not the specs")
	last := cmd.Flags().String("last", "", "with --results: read only what arrived within this `DURATION`, such as 1h")
	return remoteCommand(cmd, func(r *remote, paths []string) error {
		if span, err := spec.ParseDuration(*last); *last != "" && (err != nil || span <= 0 || !*results) {
			return usageErrorf("--last takes a duration, and goes with --results, as in --results --last 1h")
		}
		var differs bool
		err := set.load(cmd, paths)
		if err == nil && *results {
			differs, err = r.diffResults(set, *last)
		} else if err == nil {
			differs, err = r.diff(set)
		}
		switch _, usage := errors.AsType[usageError](err); {
		case usage:
			return err
		case err != nil:
			printError(r.note, err)
			return exitStatus(exitDiffFailed)
		case differs:
			return exitStatus(exitDiffers)
		}
		return nil
	})
}

func (r *remote) diff(set *changeSet) (differs bool, err error) {
	var touched []string
	err = set.each(r, true, func(f *spec.File, a *api.Applied) error {
		r.printWarnings(a.Name, a.Warnings)
		changed := a.Outcome != api.Unchanged
		differs = differs || changed
		if !changed && !r.json {
			return nil
		}
		if changed {
			touched = append(touched, f.Name)
		}
		if !r.json {
			r.printDiff(f, a)
		}
		return r.reportWithEffects(a, describeChange(a))
	})
	if err != nil {
		return differs, err
	}
	systems, err := r.declare(set.systems, true)
	if err != nil {
		return differs, err
	}
	pruned, err := set.pruneSystems(r, true)
	if err != nil {
		return differs, err
	}
	systems = append(systems, pruned...)
	stale, err := set.stale(r)
	for _, p := range stale {
		touched = append(touched, p.Name)
		err = errors.Join(err, r.report(map[string]string{"name": p.Name, "outcome": "pruned"},
			"%s would be pruned, and its open windows dropped.", p.Name))
	}
	r.lookUpAffected(append(pipelineIDs(touched...), systems...))()
	return differs || len(stale)+len(systems) > 0, err
}

func (r *remote) printDiff(f *spec.File, a *api.Applied) {
	before, text := f.Name+" (not applied)", ""
	if a.Before != nil {
		before, text = fmt.Sprintf("%s (revision %d)", f.Name, a.Before.Revision), specWithDigest(a.Before)
	}
	r.printLines(before, text, f.Path, specWithDigest(a.After))
}

func (r *remote) printLines(oldName, oldText, newName, newText string) {
	// Drop the diff's first line, which only repeats the two file names.
	_, lines, _ := strings.Cut(string(diff.Diff(oldName, []byte(oldText), newName, []byte(newText))), "\n")
	for line := range strings.Lines(lines) {
		fmt.Fprintln(r.out, escaped(strings.TrimSuffix(line, "\n")))
	}
}

// specWithDigest returns the spec with the plugin's digest in a comment, because the module can change while plugin.ref stays the
// same.
func specWithDigest(r *api.Revision) string {
	return strings.Replace(r.Spec, "\nplugin:\n", "\nplugin: # "+shortDigest(r.Digest)+"\n", 1)
}

func describeChange(a *api.Applied) string {
	switch a.State {
	case api.StateKept:
		return a.Name + " would be configured, and keep its open windows."
	case api.StateMigrated:
		if a.MigrationChecked {
			return a.Name + " would be configured, and keep its open windows, which the plugin would migrate."
		}
		return a.Name + " would be configured, and the plugin would try to migrate its open windows."
	case api.StateNeedsReset:
		return a.Name + " would be refused: " + a.Refusal + "."
	case api.StateDropped:
		return fmt.Sprintf("%s would drop its open windows, and start over.",
			strings.Join(append([]string{a.Name}, a.Cascaded...), " and "))
	}
	return fmt.Sprintf("%s would be %s.", a.Name, a.Outcome)
}
