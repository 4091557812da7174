package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// completeFromHost completes arguments with names from the host. It stops after `most` arguments, or never if that is -1. If the
// host does not answer, there are no completions.
func completeFromHost(most int, names func(context.Context, *api.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
		client, err := clientFor(cmd)
		if err != nil || len(args) == most {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		return slices.DeleteFunc(names(ctx, client), func(name string) bool {
			return !strings.HasPrefix(name, start) || slices.Contains(args, name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func pipelineNames(ctx context.Context, client *api.Client) (names []string) {
	pipelines, _ := client.List(ctx, "")
	for _, p := range pipelines {
		names = append(names, p.Name)
	}
	return names
}

func pluginRefs(ctx context.Context, client *api.Client) (refs []string) {
	list, _ := client.Plugins(ctx)
	for _, p := range list.Plugins {
		refs = append(refs, p.Ref)
	}
	return refs
}
