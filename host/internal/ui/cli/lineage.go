package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/ui/drawing"
)

func newLineageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lineage [SELECTOR...]",
		Short: "Show where data comes from and where it goes",
		Long: `Show the part of the lineage graph that the selectors pick, or all of it. As in dbt,
+NAME adds what is upstream, NAME+ what is downstream, and a number limits the steps.
NAME may hold *, ? and [a-z], or be TYPE:NAME, type:TYPE, owner:OWNER or label:KEY=VALUE.
For an imported dbt project it may also use dbt's methods, such as source:raw, path:models/marts
or config.materialized:view, except those that need dbt's state or pick tests.`,
		Example: `  wasmark lineage +orders-per-5m+
  wasmark lineage stream:ORDERS+2 --format mermaid
  wasmark lineage owner:payments+ --exclude type:plugin --format dot | dot -Tsvg > lineage.svg`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: completeFromHost(-1, pipelineNames),
	}
	format := cmd.Flags().StringP("format", "o", "tree", "`format`: tree, json, dot or mermaid")
	exclude := cmd.Flags().StringArray("exclude", nil, "leave out what this `selector` picks")
	cmd.AddCommand(newLineageImportCommand(), newLineageForgetCommand())
	return remoteCommand(cmd, func(r *remote, selectors []string) error {
		draw := map[string]func(*api.LineageView) string{"tree": drawing.Tree, "dot": drawing.DOT, "mermaid": drawing.Mermaid}[*format]
		if draw == nil && *format != "json" {
			return usageErrorf("--format is tree, json, dot or mermaid, not %q", *format)
		}
		view, err := r.Lineage(r.ctx, strings.Join(selectors, " "), strings.Join(*exclude, " "))
		if err != nil {
			return err
		}
		r.json = r.json || draw == nil
		if r.json {
			return r.report(view, "")
		}
		for _, note := range view.Notes {
			fmt.Fprintln(r.note, "Note:", escaped(note))
		}
		if len(view.Nodes) == 0 {
			fmt.Fprintln(r.note, "There is nothing to show.")
		}
		_, err = io.WriteString(r.out, draw(view))
		return err
	})
}

func newLineageImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import MANIFEST",
		Short:   "Add a dbt project to the graph, in place of its earlier import",
		Example: "  wasmark lineage import target/manifest.json",
		Args:    cobra.ExactArgs(1),
	}
	return remoteCommand(cmd, func(r *remote, args []string) error {
		data, err := loader.ReadFile(args[0], limit.ManifestBytes)
		if err != nil {
			return err
		}
		if len(data) > limit.ManifestBytes {
			return fmt.Errorf("%s is larger than %s, the limit", args[0], humanize.Bytes(limit.ManifestBytes))
		}
		manifest, err := graph.ParseManifest(data)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		p, err := r.ImportManifest(r.ctx, manifest)
		if err != nil {
			return err
		}
		return r.report(p, "dbt:%s imported, with %s and %s",
			p.Name, humanize.Count(p.Nodes, "node"), humanize.Count(p.Edges, "edge"))
	})
}

func newLineageForgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "forget NAME...",
		Short:   "Remove declared systems, OpenLineage jobs or dbt projects from the graph",
		Example: "  wasmark lineage forget checkout orders@kafka-eu dbt:shop",
		Args:    cobra.MinimumNArgs(1),
	}
	return remoteCommand(cmd, func(r *remote, names []string) (faults error) {
		for _, name := range names {
			accepted, err := r.Forget(r.ctx, name)
			if err == nil {
				err = r.report(accepted, "%s forgotten", name)
			}
			faults = errors.Join(faults, err)
		}
		return faults
	})
}
