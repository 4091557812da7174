package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/ui/daemon"
)

func newServeCommand() *cobra.Command {
	var reset bool
	cmd := &cobra.Command{
		Use:   "serve [FILE_OR_DIR...]",
		Short: "Run a host, applying the given pipelines first",
		Long: `Runs a host. It applies the given pipelines, and runs its share of all that
are stored in JetStream. Without --nats it starts a broker of its own, with its
files in --data-dir. The other commands talk to it at --listen.

SIGINT or SIGTERM hands the pipelines over and stops the host.`,
		Example: "  wasmark serve pipelines/\n  wasmark serve --nats nats://localhost:4222 --creds wasmark.creds orders.yaml",
		RunE: func(cmd *cobra.Command, paths []string) error {
			s, err := settings.Load(cmd.Flags())
			if err != nil {
				return err
			}
			files, systems, err := loadForServe(cmd, paths)
			if err != nil {
				return err
			}
			config, err := hostConfig(cmd, s, files, systems)
			if err != nil {
				return err
			}
			config.Reset = reset
			ctx := cmd.Context()
			h, err := daemon.Start(ctx, config)
			if err != nil {
				if ctx.Err() != nil {
					return nil //nolint:nilerr // a signal during the start is a clean stop too
				}
				return err
			}
			return h.Run(ctx)
		},
	}
	settings.AddFlags(cmd.Flags())
	cmd.Flags().BoolVar(&reset, "reset", false, "start a given pipeline over if it has changed so that its state cannot be kept")
	return cmd
}

func loadForServe(cmd *cobra.Command, paths []string) ([]*spec.File, []*spec.System, error) {
	files, systems, err := loadAll(cmd, paths...)
	for _, f := range files {
		err = errors.Join(err, f.CheckServe())
	}
	return definitions.InOrder(files), systems, errors.Join(err, definitions.CheckTogether(files))
}

// hostConfig reads the pipelines' plugins and tables that are files.
func hostConfig(cmd *cobra.Command, s settings.Settings, files []*spec.File, systems []*spec.System) (daemon.Config, error) {
	c := daemon.Config{Settings: s, Log: s.Logger(cmd.ErrOrStderr()), Version: version(), CacheDir: cacheDir(), Systems: systems}
	modules := map[string][]byte{} // by path, since many pipelines may share one
	for _, f := range files {
		path := modulePath(f)
		if modules[path] == nil {
			wasm, err := localModule(f)
			if err != nil {
				return c, err
			}
			modules[path] = wasm
		}
		_, tables, err := readTableFiles(f, warnOn(cmd.ErrOrStderr()))
		if err != nil {
			return c, err
		}
		c.Pipelines = append(c.Pipelines, daemon.Pipeline{File: f, Wasm: modules[path], Tables: tables})
	}
	return c, nil
}
