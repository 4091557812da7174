package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newRedriveCommand() *cobra.Command {
	var timeout time.Duration
	cmd := takesPipelineNames(&cobra.Command{
		Use:   "redrive NAME",
		Short: "Send a pipeline's rejected records through it again, after a fix",
		Long: `Send the records that a pipeline has rejected since the last redrive through it
again. It needs rejected.subject.

Each goes through once, whatever crashes, and other readers of the source do not
see it. It is judged against the watermark as it is now, so it may be late. One
that is rejected again waits for the next redrive.`,
		Example: "  wasmark tail orders --rejected --no-follow\n  wasmark apply -f orders.yaml --wait\n  wasmark redrive orders",
	}, 1)
	addTimeoutFlag(cmd, &timeout)
	return remoteCommand(cmd, func(r *remote, args []string) error {
		name := args[0]
		accepted, err := r.Redrive(r.ctx, name)
		if err != nil {
			return err
		}
		s, err := r.awaitStatus(name, "redriven them", timeout, func(s *api.Status) bool { return s.Redrive.Through >= accepted.Through })
		if err != nil {
			return err
		}
		c := s.Redrive
		if c.Records == 0 {
			return r.report(c, "%s has no rejected records left to redrive", name)
		}
		return r.report(c, "%s redrove %s: %d aggregated, %d skipped, %d late, %d rejected again",
			name, humanize.Count(c.Records, "record"), c.Aggregated, c.Skipped, c.Late, c.Rejected)
	})
}
