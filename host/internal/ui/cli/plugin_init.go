package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/tools/scaffold"
)

func newPluginInitCommand() *cobra.Command {
	var lang, name string
	languages := slices.Sorted(maps.Keys(scaffold.Languages))
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Start a plugin's project",
		Long: `Write a small working plugin with a unit test, a pipeline, a test of the pipeline and
sample data. The project holds a copy of the SDK, so it builds without a network.

DIR is the current folder by default. No file in it is overwritten.`,
		Example: "  wasmark plugin init visitors --lang go\n  wasmark plugin init visitors --lang rust",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			language, ok := scaffold.Languages[strings.ToLower(lang)]
			if !ok {
				return usageErrorf("there is no SDK for %q: --lang is %s", lang, strings.Join(languages, " or "))
			}
			dir := cmp.Or(append(args, ".")...)
			absolute, err := filepath.Abs(dir)
			if err != nil {
				return fmt.Errorf("find the folder: %w", err)
			}
			name := cmp.Or(name, filepath.Base(absolute))
			if err := pluginstore.CheckTag(name, "0"); err != nil {
				return usageErrorf("%w, as the folder's name or with --name", err)
			}
			if err := language.Write(dir, name); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), `Wrote the plugin %s; its code is %s. In its folder, try:

  %s
  wasmark plugin build
  wasmark test
  wasmark replay pipeline.yaml sample.ndjson
`, name, filepath.Join(dir, language.Source), language.Test)
			return nil
		},
	}
	cmd.Flags().StringVar(&lang, "lang", "go", "the `LANGUAGE`: "+strings.Join(languages, " or "))
	cmd.Flags().StringVar(&name, "name", "", "the plugin's `NAME` (default: the folder's)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("lang", cobra.FixedCompletions(languages, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
