package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newRestoreCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Add what a backup holds, and have its pipelines go on from their checkpoints",
		Long: `Add the pipelines, plugins and lineage of a backup, and wait until the pipelines run.
Restore their source and sink streams first. A pipeline whose streams do not match its
checkpoint stops, and this says so.

Nothing is changed if the file is damaged or from a newer release, or if the hosts have
another pipeline under one of its names.`,
		Example: "  wasmark restore wasmark-2026-03-01.zip",
		Args:    takesBackupFile,
	}
	addTimeoutFlag(cmd, &timeout)
	return remoteCommand(cmd, func(r *remote, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder, and a backup is one file", args[0])
		}
		restored, err := r.Restore(r.ctx, file)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if err := r.report(restored, "%s", describeRestored(restored)); err != nil {
			return err
		}
		var started []*api.Applied
		for _, p := range restored.Pipelines {
			if !p.Paused {
				started = append(started, &p)
			}
		}
		up, err := r.awaitRunning(started, timeout)
		if err == nil && !r.json && len(up) > 0 {
			fmt.Fprintln(r.out, describeRunning(up))
		}
		return err
	})
}

func describeRestored(restored *api.Restored) string {
	text := fmt.Sprintf("%s restored, as of %s", humanize.Count(len(restored.Pipelines), "pipeline"),
		humanize.Time(restored.Taken.Truncate(time.Second)))
	if n := len(restored.Present); n > 0 {
		text += fmt.Sprintf("; the hosts had %d already", n)
	}
	if restored.LineageKept > 0 {
		text += "; they keep " + humanize.Count(restored.LineageKept, "lineage record") + " of their own"
	}
	return text
}
