package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newPauseCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "pause NAME... | -l LABELS",
		Short: "Stop pipelines from reading, and keep their state",
		Long: `Have pipelines commit what they have read, take a checkpoint and read no further.
They stay paused through restarts and applies. Records wait in the source, for as
long as its retention keeps them.`,
	}
	selected := takesSelection(cmd)
	addTimeoutFlag(cmd, &timeout)
	return remoteCommand(cmd, func(r *remote, names []string) error {
		var paused []string
		faults := r.changeEach(names, selected, func(name string) error {
			_, err := r.Pause(r.ctx, name)
			return err
		}, func(name string) error {
			s, err := r.awaitStatus(name, "paused", timeout, func(s *api.Status) bool { return s.State == api.Paused })
			if err != nil {
				return err
			}
			paused = append(paused, name)
			return r.report(s.Pipeline, "%s paused", name)
		})
		r.lookUpAffected(pipelineIDs(paused...))()
		return faults
	})
}
