package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// logsInterval is how often --follow asks for new entries.
const logsInterval = 500 * time.Millisecond

func newLogsCommand() *cobra.Command {
	cmd := takesPipelineNames(&cobra.Command{
		Use:   "logs NAME",
		Short: "Print what a pipeline's plugin has printed, with its warnings and panics",
		Long: `Print the newest lines, warnings and panics of a pipeline's plugin, from every host
that has run it. A host keeps them in memory, so they end with it. They are also in its log.`,
		Example: "  wasmark logs orders -f",
	}, 1)
	follow := cmd.Flags().BoolP("follow", "f", false, "go on with new entries")
	return remoteCommand(cmd, func(r *remote, args []string) error {
		for before := (&api.Logs{}); ; {
			logs, err := r.Logs(r.ctx, args[0], before.Position)
			if err != nil {
				return err
			}
			if len(logs.Silent) > 0 && !slices.Equal(logs.Silent, before.Silent) {
				r.printWarnings(args[0], []string{"no answer from host " + strings.Join(logs.Silent, ", ")})
			}
			for i := range logs.Entries {
				if err := r.printLogEntry(&logs.Entries[i]); err != nil {
					return err
				}
			}
			if !*follow {
				if len(logs.Entries) == 0 {
					fmt.Fprintf(r.note, "The plugin of %s has printed nothing since its hosts started.\n", args[0])
				}
				return nil
			}
			before = logs
			if err := retry.Sleep(r.ctx, logsInterval); err != nil {
				return err
			}
		}
	})
}

// printLogEntry indents the further lines of an entry, so that none can pass for an entry of its own.
func (r *remote) printLogEntry(e *api.LogEntry) error {
	if r.json {
		return r.report(e, "")
	}
	prefix := e.Time.UTC().Format("2006-01-02T15:04:05.000Z") + " " + escaped(e.Host+" "+e.Kind) + ": "
	if e.Dropped > 0 {
		fmt.Fprintf(r.out, "(%s left out, as the plugin printed too fast)\n", humanize.Count(e.Dropped, "line"))
	}
	for line := range strings.SplitSeq(strings.TrimPrefix(e.Text, e.Kind+": "), "\n") {
		if _, err := fmt.Fprintln(r.out, prefix+escaped(line)); err != nil {
			return err
		}
		prefix = "    "
	}
	return nil
}
