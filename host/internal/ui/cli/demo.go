package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/tools/demo"
	"github.com/wasmark/wasmark/host/internal/ui/daemon"
)

func newDemoCommand() *cobra.Command {
	var length string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run sample traffic through pipelines, with the console, on a broker of its own",
		Long: `Starts an embedded broker, sample pipelines and traffic for them, and prints the
console's address and the results. Once a minute a partition stalls. It keeps
nothing, and leaves other brokers and hosts alone.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var limit time.Duration
			if length != "" {
				var err error
				limit, err = spec.ParseDuration(length)
				if err != nil || limit <= 0 {
					return usageErrorf("--for takes a duration such as 10s, not %q", length)
				}
			}
			return runDemo(cmd, limit)
		},
	}
	cmd.Flags().StringVar(&length, "for", "", "end after this `duration` of traffic (default: until interrupted)")
	return cmd
}

func runDemo(cmd *cobra.Command, limit time.Duration) (err error) {
	files, err := spec.Parse("demo", demo.Pipelines)
	if err != nil {
		return err
	}
	systems, err := spec.ParseSystems("demo", demo.Systems)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "wasmark-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s := settings.Settings{
		NATS:    settings.Connection{InboxPrefix: "_INBOX", Timeout: 5 * time.Second},
		DataDir: dir, NATSListen: "127.0.0.1:0", Sync: time.Minute,
		Prefix: "WASMARK", Name: "demo", Lease: 12 * time.Second, CheckpointInterval: 30 * time.Second, Listen: "127.0.0.1:0",
		LogLevel: slog.LevelError,
	}
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	fmt.Fprint(out, demo.Intro, "\n")
	config, err := hostConfig(cmd, s, files, systems)
	if err != nil {
		return err
	}
	h, err := daemon.Start(ctx, config)
	if err != nil {
		if ctx.Err() != nil {
			return nil // a signal during the start is a clean stop too
		}
		return err
	}
	narrator := &demo.Narrator{Out: out, Console: h.Server.URL()}
	fmt.Fprintf(out, "The console, with the whole chain of pipelines, is at %s\nThe broker is at %s. Times are UTC.\n\n",
		h.Server.URL(), h.Conn.URL())

	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return demo.Traffic(running, h.Conn, narrator) })
	group.Go(func() error { return demo.Report(running, h.Catalog) })
	group.Go(func() error { return narrator.Follow(running, h.Conn) })
	err = group.Wait()
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, h.Close())
}
