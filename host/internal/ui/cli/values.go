package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// takesValues adds --values and --set to a command that reads pipeline files.
func takesValues(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("values", "", "fill in each ${NAME} from a YAML `FILE`; a list there gives one pipeline for each entry")
	cmd.Flags().StringArray("set", nil, "fill in one ${NAME}, as `NAME=VALUE`; this overrides --values")
	return cmd
}

// valuesOf returns the values that a command was given, or nil if it has neither flag.
func valuesOf(cmd *cobra.Command) (values *spec.Values, err error) {
	flags := cmd.Flags()
	assignments := flags.Lookup("set").Value.(pflag.SliceValue).GetSlice()
	switch {
	case flags.Changed("values"):
		values, err = loader.LoadValues(flags.Lookup("values").Value.String())
		if err != nil {
			return nil, err
		}
	case len(assignments) > 0:
		values = &spec.Values{}
	}
	for _, assignment := range assignments {
		if err := values.Set(assignment); err != nil {
			return nil, usageErrorf("--set: %w", err)
		}
	}
	return values, nil
}

// loadAll reads the pipelines and the systems in files and folders, with the command's values.
func loadAll(cmd *cobra.Command, paths ...string) ([]*spec.File, []*spec.System, error) {
	values, err := valuesOf(cmd)
	if err != nil {
		return nil, nil, err
	}
	return loader.LoadAll(values, paths...)
}
