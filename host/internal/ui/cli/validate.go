package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

func newValidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE_OR_DIR...",
		Short: "Check pipeline files, their plugins and the plugins' configs",
		Long: `Check pipeline files, their plugins and the plugins' configs, without a broker.

Each pipeline that passes gets a line that says what it computes. Each fault gets
a line with its file, line and column, and makes the exit status 1.`,
		Example: "  wasmark validate orders.yaml\n  wasmark validate pipelines/",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("validate needs a pipeline file or a folder of them")
			}
			return nil
		},
		RunE: validate,
	}
}

func validate(cmd *cobra.Command, paths []string) error {
	files, systems, err := loadAll(cmd, paths...)
	faults := []error{err, definitions.CheckTogether(files)}
	rt, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir()})
	if err != nil {
		return err
	}
	defer rt.Close()
	for _, f := range files {
		plugin, err := loader.Open(cmd.Context(), rt, f, loader.Options{Fetch: fetchPlugin, Arrival: true})
		if cmd.Context().Err() != nil {
			return exitInterrupted
		}
		var summary string
		if err == nil {
			summary = plugin.Summary()
			printConfigWarnings(cmd.ErrOrStderr(), loader.Warnings(f, plugin))
			plugin.Close()
		}
		_, _, unreadable := readTableFiles(f, warnOn(cmd.ErrOrStderr()))
		if err := errors.Join(f.CheckSubjects(), err, unreadable); err != nil {
			faults = append(faults, err)
			continue
		}
		verdict := "is valid"
		if f.CheckServe() != nil {
			verdict += " for replay (serve needs sources and a sink)"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s %s. %s\n", f.Path, f.Name, verdict, printable(summary))
		if f.Has("/watermark/partitions/0") && len(f.Watermark.Partitions) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), f.Errorf("/watermark/partitions",
				"warning: watermark.partitions is ignored, since partition_by is none"))
		}
	}
	for _, s := range systems {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: system %s is valid.\n", s.Place.Path, escaped(s.Title()))
	}
	return errors.Join(faults...)
}
