package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newResumeCommand() *cobra.Command {
	var force bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "resume NAME... | -l LABELS",
		Short: "Start paused or stopped pipelines",
		Long: `Start paused or stopped pipelines from their last checkpoint.

One that has stopped because input or results were lost stops again, unless --force
accepts the loss. 'wasmark status NAME' says what that would cost. One that its plugin
or config has stopped needs no resume: apply the fix, which goes on with the open windows.`,
	}
	selected := takesSelection(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "go on although records may be missing or results repeated")
	addTimeoutFlag(cmd, &timeout)
	return remoteCommand(cmd, func(r *remote, names []string) error {
		return r.changeEach(names, selected, func(name string) error {
			accepted, err := r.Resume(r.ctx, name, force)
			r.printWarnings(name, accepted.Warnings)
			return err
		}, func(name string) error {
			s, err := r.awaitStatus(name, "resumed", timeout, func(s *api.Status) bool {
				return isRunningOrComplete(&s.Pipeline) || s.State == api.Waiting
			})
			if err != nil {
				return err
			}
			return r.report(s.Pipeline, "%s resumed%s", name, afterResume(&s.Pipeline))
		})
	})
}

// afterResume says how a resumed pipeline differs from one that runs as it was applied, or is empty.
func afterResume(p *api.Pipeline) string {
	switch {
	case p.State == api.Waiting:
		return ", and is waiting to " + p.Cause
	case p.SwapError != "":
		return fmt.Sprintf(" under revision %d, since revision %d could not take over: %s", p.RunningRevision, p.Revision, p.SwapError)
	case p.State == api.Complete:
		return ", and is complete"
	}
	return ""
}
