package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// A plugin project is a folder with a manifest, which has the keys name and version, and the built module.
const (
	pluginManifest = "plugin.yaml"
	pluginModule   = "plugin.wasm"
)

func newPluginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plugin",
		Short: "Write, build, upload and look into plugins",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if meant := cmd.SuggestionsFor(args[0]); len(meant) > 0 {
				return fmt.Errorf("plugin has no command %q; did you mean %s?", args[0], meant[0])
			}
			return fmt.Errorf("plugin has no command %q", args[0])
		},
		SuggestionsMinimumDistance: 2,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newPluginBuildCommand(),
		newPluginDeleteCommand(),
		newPluginInitCommand(),
		newPluginInspectCommand(),
		newPluginListCommand(),
		newPluginPushCommand(),
	)
	return cmd
}
