package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of pipeline files, for editors",
		Long: `Print the JSON Schema of pipeline files. An editor with the YAML language server then
completes and checks a file whose first line is

  # yaml-language-server: $schema=pipeline.schema.json`,
		Example: "  wasmark schema > pipeline.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), spec.Schema)
			return err
		},
	}
}
