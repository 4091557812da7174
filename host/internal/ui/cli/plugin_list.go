package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

func newPluginListCommand() *cobra.Command {
	return remoteCommand(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the stored plugins, and the pipelines that use them",
		Long:    "List the stored plugins. One with no name was stored by an apply: it is built in, or was a file.",
		Args:    cobra.NoArgs,
	}, func(r *remote, _ []string) error {
		list, err := r.Plugins(r.ctx)
		switch {
		case err != nil:
			return err
		case r.json:
			return r.report(list, "")
		case len(list.Plugins) == 0:
			fmt.Fprintln(r.note, "There are no plugins. `wasmark plugin push` uploads one.")
			return nil
		}
		rows := [][]string{{"PLUGIN", "DIGEST", "SIZE", "PUSHED", "USED BY"}}
		for _, p := range list.Plugins {
			if p.Ref == p.Digest {
				p.Ref = "(no name)"
			}
			rows = append(rows, []string{
				p.Ref, shortDigest(p.Digest), moduleSize(p.Bytes), humanize.OptionalTime(p.Pushed.Truncate(time.Second)),
				firstNames(p.UsedBy),
			})
		}
		return printRows(r.out, rows)
	})
}

func shortDigest(digest string) string {
	return digest[:min(len(digest), len("sha256:")+pluginstore.ShortDigest)]
}

func moduleSize(bytes int) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

func firstNames(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
