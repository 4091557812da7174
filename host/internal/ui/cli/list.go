package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newListCommand() *cobra.Command {
	var selector string
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the pipelines",
		Long:    "List the pipelines of all hosts. BEHIND is how far the watermark trails the clock.",
		Example: "  wasmark list\n  wasmark list -l tier=gold --json",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "only pipelines with these `labels`: tier=gold,team!=web")
	return remoteCommand(cmd, func(r *remote, _ []string) error {
		pipelines, err := r.List(r.ctx, selector)
		switch {
		case err != nil:
			return err
		case r.json:
			return r.report(api.PipelineList{Pipelines: pipelines}, "")
		case len(pipelines) == 0 && selector != "":
			fmt.Fprintln(r.note, "No pipeline has those labels.")
			return nil
		case len(pipelines) == 0:
			fmt.Fprintln(r.note, "There are no pipelines. `wasmark apply -f FILE` adds one.")
			return nil
		}
		rows := [][]string{{"NAME", "STATE", "BEHIND", "OPEN", "RECORDS", "LATE", "REJECTED", "RESULTS", "HOST", "NOTE"}}
		for i := range pipelines {
			rows = append(rows, listRow(&pipelines[i]))
		}
		return printRows(r.out, rows)
	})
}

func listRow(p *api.Pipeline) []string {
	row := []string{p.Name, string(p.State), "", "", "", "", "", "", p.Host, ""}
	if p.ShardCount > 0 {
		row[8] = fmt.Sprintf("%d shards", p.ShardCount)
		if hosts := strings.Count(p.Host, ",") + 1; p.Host != "" {
			row[8] += " on " + humanize.Count(hosts, "host")
		}
	}
	if !p.Watermark.IsZero() {
		row[2] = humanize.RoundedDuration(p.Behind)
	}
	if c := p.Counts; c != nil {
		for i, n := range []uint64{uint64(p.OpenWindows), c.Records, c.Late, c.Rejected, c.Results} {
			row[3+i] = strconv.FormatUint(n, 10)
		}
	}
	note := ""
	if p.SwapError != "" {
		note = fmt.Sprintf("revision %d failed, and %d still runs", p.Revision, p.RunningRevision)
	} else if p.SLA == api.SLAMissed {
		note = "SLA missed"
	}
	row[len(row)-1] = humanize.TruncateRunes(cmp.Or(p.Cause, note), 100)
	return row
}
