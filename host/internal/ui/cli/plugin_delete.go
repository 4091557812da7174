package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func newPluginDeleteCommand() *cobra.Command {
	return remoteCommand(&cobra.Command{
		Use:   "delete NAME@VERSION...",
		Short: "Remove stored plugins that no pipeline uses",
		Long: `Remove stored plugins. One that a pipeline or its checkpoint needs is refused. A plugin
with no name goes by its digest. A deleted version can be pushed again only with the same bytes.`,
		Example:           "  wasmark plugin delete visitors@1.1.0 sha256:4f2a9c01b7de",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeFromHost(-1, pluginRefs),
	}, func(r *remote, refs []string) (faults error) {
		for _, ref := range refs {
			deleted, err := r.DeletePlugin(r.ctx, ref)
			if err == nil {
				err = r.report(deleted, "%s deleted", ref)
			}
			faults = errors.Join(faults, err)
		}
		return faults
	})
}
