package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newPauseCommand() *cobra.Command {
	var timeout time.Duration
	cmd := takesPipelineNames(&cobra.Command{
		Use:   "pause NAME...",
		Short: "Stop pipelines from reading, and keep their state",
		Long: `Have pipelines commit what they have read, take a checkpoint and read no further.
They stay paused through restarts and applies. Records wait in the source, for as
long as its retention keeps them.`,
	}, -1)
	addTimeoutFlag(cmd, &timeout)
	return remoteCommand(cmd, func(r *remote, names []string) (faults error) {
		var paused []string
		for _, name := range names {
			var s *api.Status
			_, err := r.Pause(r.ctx, name)
			if err == nil {
				s, err = r.awaitStatus(name, "paused", timeout, func(s *api.Status) bool { return s.State == api.Paused })
			}
			if err == nil {
				paused = append(paused, name)
				err = r.report(s.Pipeline, "%s paused", name)
			}
			faults = errors.Join(faults, err)
		}
		r.lookUpAffected(pipelineIDs(paused...))()
		return faults
	})
}
