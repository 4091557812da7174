package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// takesSelection lets cmd take the names of pipelines, or else -l. It returns a function that lists the pipelines that -l
// matches, and returns nil without that flag.
func takesSelection(cmd *cobra.Command) func(*remote) ([]api.Pipeline, error) {
	selector := cmd.Flags().StringP("selector", "l", "", "act on the pipelines with these `labels`, as in team=payments,tier!=gold")
	checkNames := takesPipelineNames(cmd, -1).Args
	cmd.Args = func(cmd *cobra.Command, names []string) error {
		switch {
		case !cmd.Flags().Changed("selector"):
			return checkNames(cmd, names)
		case len(names) > 0:
			return fmt.Errorf("%s takes names or -l, but not both", cmd.Name())
		case strings.TrimSpace(*selector) == "":
			return fmt.Errorf("-l is empty, and would %s every pipeline: give it labels, as in -l team=payments", cmd.Name())
		}
		_, err := spec.ParseSelector(*selector)
		return err
	}
	return func(r *remote) ([]api.Pipeline, error) {
		if *selector == "" {
			return nil, nil
		}
		matching, err := r.List(r.ctx, *selector)
		if err == nil && len(matching) == 0 {
			err = fmt.Errorf("no pipeline has the labels %s", *selector)
		}
		return matching, err
	}
}

// changeEach sends a request for each of the pipelines that are named or selected, and then has await deal with those that were
// accepted. So the pipelines all change at the same time.
func (r *remote) changeEach(
	names []string, selected func(*remote) ([]api.Pipeline, error), send, await func(name string) error,
) (faults error) {
	matching, err := selected(r)
	if err != nil {
		return err
	}
	for _, p := range matching {
		names = append(names, p.Name)
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		err := send(name)
		faults = errors.Join(faults, err)
		return err != nil
	})
	for _, name := range names {
		faults = errors.Join(faults, await(name))
	}
	return faults
}
