package cli

import (
	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newRollbackCommand() *cobra.Command {
	var to uint64
	cmd := takesPipelineNames(&cobra.Command{
		Use:   "rollback NAME",
		Short: "Apply an earlier revision of a pipeline again",
		Long: `Apply an earlier revision's spec, with the very plugin that it had, as a new
revision. The rules are those of apply. Results that were sent stay as they are.`,
		Example: "  wasmark rollback orders --wait\n  wasmark rollback orders --to 3 --reset",
	}, 1)
	cmd.Flags().Uint64Var(&to, "to", 0, "go back to revision `N` (default: the one before the current)")
	readRestart, wait := addRestartFlags(cmd), addWaitFlags(cmd)
	return remoteCommand(cmd, func(r *remote, args []string) error {
		restart, err := readRestart()
		if err != nil {
			return err
		}
		a, err := r.Rollback(r.ctx, args[0], api.Rollback{To: to, Restart: restart})
		if err == nil {
			err = r.reportApplied(a)
		}
		if err != nil {
			return err
		}
		return wait(r, []*api.Applied{a})
	})
}
