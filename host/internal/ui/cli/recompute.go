package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newRecomputeCommand() *cobra.Command {
	cmd := takesPipelineNames(&cobra.Command{
		Use:   "recompute NAME --from TIME --to TIME",
		Short: "Compute old windows again with the present plugin, while the pipeline runs on",
		Long: `Compute again the windows that end after --from and by --to, in event time, with the
present spec and plugin. Their new results have a higher revision than any before, so
they replace the old ones in a table that is kept by the upsert rule.

The hosts do the work, and go on with it after a crash or if this command is ended.
It is refused if the sources no longer hold the input, or a window is still open.`,
		Example: "  wasmark recompute orders --from 2026-03-03 --to 2026-03-04",
	}, 1)
	const forms = ": 2026-03-01T10:00:00Z, a date in UTC, or 2h for that long ago"
	from := cmd.Flags().String("from", "", "the start, as an event `TIME`"+forms)
	to := cmd.Flags().String("to", "", "the end, as an event `TIME`")
	return remoteCommand(cmd, func(r *remote, args []string) error {
		span, err := parseSpan(*from, *to)
		if err != nil {
			return err
		}
		requested, err := r.Recompute(r.ctx, args[0], span)
		if err != nil {
			return err
		}
		r.printWarnings(requested.Name, requested.Warnings)
		done, err := r.awaitRecompute(requested)
		if err != nil {
			return err
		}
		return r.reportRecompute(done)
	})
}

func parseSpan(from, to string) (span api.Span, err error) {
	if from == "" || to == "" {
		return span, usageErrorf("recompute needs --from and --to")
	}
	span.From, err = parseTime("--from", from)
	if err == nil {
		span.To, err = parseTime("--to", to)
	}
	return span, err
}

func (r *remote) awaitRecompute(requested *api.Recompute) (latest *api.Recompute, err error) {
	progress := newProgressLine(r.note)
	defer progress.clear()
	waiting := ""
	_, err = r.poll(math.MaxInt64/2, func() (_ bool, err error) {
		latest, err = r.LatestRecompute(r.ctx, requested.Name)
		switch {
		case err != nil:
			return false, fmt.Errorf("the request is stored, and the hosts go on with it, but: %w", err)
		case latest.Revision != requested.Revision:
			return false, fmt.Errorf("a later recompute of %s has taken the place of this one", latest.Name)
		case latest.Waiting != waiting && latest.Waiting != "":
			progress.clear()
			r.printWarnings(latest.Name, []string{"waiting to " + latest.Waiting})
		}
		waiting = latest.Waiting
		progress.show(humanize.Count(latest.Records, "record") + ", " + humanize.Count(latest.Results, "result"))
		return latest.Done, nil
	})
	return latest, err
}

func (r *remote) reportRecompute(c *api.Recompute) error {
	if c.Failure != "" {
		return fmt.Errorf("the recompute of %s has failed after %s: %s", c.Name, humanize.Count(c.Results, "result"), c.Failure)
	}
	err := r.report(c, "%s recomputed from %s to %s: %s read, %s sent, %d deleted", c.Name, humanize.Time(c.From), humanize.Time(c.To),
		humanize.Count(c.Records, "record"), humanize.Count(c.Results, "result"), c.Deleted)
	if c.Left > 0 {
		r.printWarnings(c.Name, []string{humanize.Count(c.Left, "window") +
			" got no new result, because the plugin failed or the start of a session may be gone"})
	}
	if len(c.Downstream) > 0 {
		fmt.Fprintf(r.note, "These pipelines downstream still hold results of the old values; recompute them in this order: %s\n",
			strings.Join(c.Downstream, ", "))
	}
	return err
}
