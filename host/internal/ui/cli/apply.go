package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE_OR_DIR...",
		Short: "Create or change pipelines, and declare outside systems",
		Long: `Create or change pipelines, each after those that it reads. A change keeps the
open windows, and one that cannot is refused unless --reset starts the pipeline over.

A plugin.ref that is a file is read here and sent along. Nothing is applied unless
every file can be read.`,
		Example: `  wasmark apply -f orders.yaml --wait
  wasmark apply -f pipelines/ --prune -l team=payments
  wasmark apply -f orders.yaml --reset --from 2026-03-01T00:00:00Z`,
	}
	set := addChangeSetFlags(cmd)
	wait := addWaitFlags(cmd)
	return remoteCommand(cmd, func(r *remote, paths []string) error {
		if err := set.load(cmd, paths); err != nil {
			return err
		}
		var applied []*api.Applied
		err := set.each(r, false, func(_ *spec.File, a *api.Applied) error {
			applied = append(applied, a)
			return r.reportApplied(a)
		})
		if err == nil {
			_, err = r.declare(set.systems, false)
		}
		if err == nil {
			var stale []api.Pipeline
			stale, err = set.stale(r)
			if err == nil {
				err = r.deleteAll(stale, "pruned")
			}
		}
		if err == nil {
			_, err = set.pruneSystems(r, false)
		}
		if err != nil {
			return err
		}
		return wait(r, applied)
	})
}

func (r *remote) reportApplied(a *api.Applied) error {
	r.printWarnings(a.Name, a.Warnings)
	detail := ""
	switch {
	case a.Outcome == api.Reset && len(a.Cascaded) > 0:
		detail = fmt.Sprintf(" (generation %d), and with it %s", a.Generation, strings.Join(a.Cascaded, ", "))
	case a.Outcome == api.Reset:
		detail = fmt.Sprintf(" (generation %d)", a.Generation)
	case a.MigrationChecked:
		detail = fmt.Sprintf(" (revision %d, open windows kept and migrated)", a.Revision)
	case a.State == api.StateMigrated:
		detail = fmt.Sprintf(" (revision %d, which takes over if its plugin can migrate the open windows)", a.Revision)
	case a.Outcome == api.Configured:
		detail = fmt.Sprintf(" (revision %d, open windows %s)", a.Revision, a.State)
	}
	if a.Paused && a.Outcome != api.Unchanged {
		detail += "; it is paused, so this takes effect when it is resumed"
	}
	return r.reportWithEffects(a, fmt.Sprintf("%s %s%s", a.Name, a.Outcome, detail))
}

// reportWithEffects prints a change as JSON, or as its summary with a line for each effect.
func (r *remote) reportWithEffects(a *api.Applied, summary string) error {
	if err := r.report(a, "%s", summary); err != nil || r.json {
		return err
	}
	for _, effect := range a.Effects {
		fmt.Fprintln(r.out, "  "+escaped(effect))
	}
	return nil
}

// printWarnings writes to standard error, even with --json.
func (r *remote) printWarnings(name string, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(r.note, escaped(fmt.Sprintf("warning: %s: %s", name, warning)))
	}
}

// addWaitFlags adds --wait and --timeout. It returns a function that, if --wait is set, waits for the applied pipelines to run.
func addWaitFlags(cmd *cobra.Command) func(*remote, []*api.Applied) error {
	var timeout time.Duration
	wait := cmd.Flags().Bool("wait", false, "wait, and fail unless every pipeline runs as applied")
	addTimeoutFlag(cmd, &timeout)
	return func(r *remote, applied []*api.Applied) error {
		if !*wait {
			return nil
		}
		up, err := r.awaitRunning(applied, timeout)
		if err == nil && !r.json {
			fmt.Fprintln(r.out, describeRunning(up))
		}
		return err
	}
}

// describeRunning says how many of the pipelines are running, and how many have already read all their input.
func describeRunning(up []*api.Pipeline) string {
	var running, complete uint64
	for _, p := range up {
		if p.State == api.Complete {
			complete++
		} else {
			running++
		}
	}
	switch {
	case complete == 0:
		return humanize.Count(running, "pipeline") + " running"
	case running == 0:
		return humanize.Count(complete, "pipeline") + " complete"
	}
	return fmt.Sprintf("%s running, and %d complete", humanize.Count(running, "pipeline"), complete)
}

// addRestartFlags adds the flags that start a pipeline over, and returns a function that reads them.
func addRestartFlags(cmd *cobra.Command) func() (api.Restart, error) {
	var o api.Restart
	flags := cmd.Flags()
	flags.BoolVar(&o.Reset, "reset", false, "drop the open windows, and read the sources again as a new generation")
	flags.BoolVar(&o.Cascade, "cascade", false, "with --reset: also reset the pipelines downstream")
	from := flags.String("from", "", "with --reset: read from this arrival `TIME`, such as 2026-03-01T10:00:00Z, or 2h for that long ago")
	revision := flags.Uint64("if-revision", 0, "refuse unless the pipeline is at revision `N`; 0 if it must not exist")
	return func() (_ api.Restart, err error) {
		if !o.Reset && (o.Cascade || *from != "") {
			return o, usageErrorf("--from and --cascade need --reset")
		}
		if flags.Changed("if-revision") {
			o.IfRevision = revision
		}
		if *from != "" {
			o.From, err = parseTime("--from", *from)
		}
		return o, err
	}
}

// parseTime reads a time, a date in UTC, or a duration to count back from now.
func parseTime(flag, text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	if d, err := spec.ParseDuration(strings.TrimPrefix(text, "-")); err == nil {
		return time.Now().Add(-d).UTC(), nil
	}
	return time.Time{}, usageErrorf("%s %q is not a time with its zone (2026-03-01T10:00:00Z), "+
		"a date (2026-03-01) or a duration (2h)", flag, text)
}
