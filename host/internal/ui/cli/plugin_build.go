package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/tools/scaffold"
)

func newPluginBuildCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "build [DIR]",
		Short: "Compile a plugin's project to plugin.wasm",
		Long: `Compile the project in DIR, the current folder by default: with cargo if it has a
Cargo.toml, and otherwise with go. A build that fails leaves the last module as it was.`,
		Example: "  wasmark plugin build\n  wasmark plugin build plugins/cameras -o cameras.wasm",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := cmp.Or(append(args, ".")...)
			wasm, err := scaffold.Build(cmd.Context(), dir, cmd.ErrOrStderr())
			if cmd.Context().Err() != nil {
				return exitInterrupted
			} else if err != nil {
				return err
			}
			path := cmp.Or(output, filepath.Join(dir, pluginModule))
			if err := os.WriteFile(path, wasm, 0o666); err != nil {
				return fmt.Errorf("write the module: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s built (%s, %s)\n", path, shortDigest(pluginstore.Digest(wasm)), moduleSize(len(wasm)))
			return nil
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the module to `FILE` (default: plugin.wasm in DIR)")
	return cmd
}
