package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/api"
	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/spec"
)

func init() { commands = append(commands, newApplyCommand) }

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
			if stale, err = set.stale(r); err == nil {
				err = r.deleteAll(stale, "pruned")
			}
		}
		if err != nil {
			return err
		}
		return wait(r, applied)
	})
}

func (r *remote) reportApplied(a *api.Applied) error {
	detail := ""
	switch {
	case a.Outcome == registry.Reset && len(a.Cascaded) > 0:
		detail = fmt.Sprintf(" (generation %d), and with it %s", a.Generation, strings.Join(a.Cascaded, ", "))
	case a.Outcome == registry.Reset:
		detail = fmt.Sprintf(" (generation %d)", a.Generation)
	case a.Outcome == registry.Configured:
		detail = fmt.Sprintf(" (revision %d, open windows %s)", a.Revision, a.State)
	}
	return r.report(a, "%s %s%s", a.Name, a.Outcome, detail)
}

// addWaitFlags returns what waits for the pipelines to run, if --wait asks for that.
func addWaitFlags(cmd *cobra.Command) func(*remote, []*api.Applied) error {
	var timeout time.Duration
	wait := cmd.Flags().Bool("wait", false, "wait, and fail unless every pipeline runs as applied")
	addTimeoutFlag(cmd, &timeout)
	return func(r *remote, applied []*api.Applied) error {
		if !*wait {
			return nil
		}
		err := r.awaitRunning(applied, timeout)
		if err == nil && !r.json {
			fmt.Fprintf(r.out, "%s running\n", counted(uint64(len(applied)), "pipeline"))
		}
		return err
	}
}

// addRestartFlags returns what reads the flags that start a pipeline over.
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
			o.From, err = parseFrom(*from)
		}
		return o, err
	}
}

// parseFrom reads a time, a date in UTC, or a duration to count back from now.
func parseFrom(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	if d, err := spec.ParseDuration(strings.TrimPrefix(text, "-")); err == nil {
		return time.Now().Add(-d).UTC(), nil
	}
	return time.Time{}, usageErrorf("--from %q is not a time with its zone (2026-03-01T10:00:00Z), a date (2026-03-01) or a duration (2h)", text)
}
