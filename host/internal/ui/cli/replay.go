package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/statedisk"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

type replayFlags struct {
	readingFlags
	late, rejected string
	stateDir       string
	publish        bool
}

func newReplayCommand() *cobra.Command {
	var flags replayFlags
	cmd := &cobra.Command{
		Use:   "replay PIPELINE FILE | NAME=FILE...",
		Short: "Run a pipeline over a file of records",
		Long: `Run a pipeline over NDJSON, JSON, CSV or a capture, through the same engine and
plugin as serve, and without a broker. FILE may be gzipped; - is standard input.
For a join, give each source's name and its file.

Results go to standard output, one JSON object a line, and a summary to standard
error. The end of the file fires every open window.

With --publish, results go to the pipeline's sink instead, as generation 0, and
late and rejected records to their subjects. The broker is --nats, or the embedded
one of a host on this machine.`,
		Example: "  wasmark replay orders.yaml orders.ndjson\n" +
			"  wasmark replay trades.yaml trades.csv --late late.ndjson --arrival received_at\n" +
			"  wasmark replay fills.yaml orders=orders.csv fills=fills.csv --table sectors=sectors.csv",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("nats") && !flags.publish {
				return errors.New("replay uses a broker only with --publish; add that, or leave out --nats")
			}
			if len(args) < 2 {
				return fmt.Errorf("replay needs a pipeline file and one file of records (- for standard input), but got %d argument(s)",
					len(args))
			}
			return flags.check()
		},
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0], args[1:]) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&flags.late, "late", "", "write late records to `FILE`")
	set.StringVar(&flags.rejected, "rejected", "", "write rejected records to `FILE`")
	flags.add(set)
	set.StringVar(&flags.stateDir, "state-dir", "", "keep the state past limits.state_memory in `FOLDER` (default: in the user's cache folder)")
	set.BoolVar(&flags.publish, "publish", false, "send the outputs to the pipeline's sink, as a backfill; the flags below say where")
	settings.AddConnectionFlags(set)
	return cmd
}

func (f *replayFlags) check() error {
	if f.late == "-" || f.rejected == "-" {
		return errors.New("--late and --rejected need a file, since standard output carries the results")
	}
	return f.readingFlags.check()
}

func (f *replayFlags) run(cmd *cobra.Command, pipelinePath string, inputPaths []string) (err error) {
	ctx := cmd.Context()
	pipeline, err := pickPipeline(cmd, pipelinePath, inputPaths[0], f.name)
	if err == nil && f.publish {
		err = replay.CheckBackfill(pipeline)
	}
	if err != nil {
		return err
	}
	inputs, err := openReplayInputs(pipeline, inputPaths)
	defer inputs.close()
	if err != nil {
		return err
	}
	status := newReplayStatus(cmd.ErrOrStderr(), inputs)

	rt, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir()})
	if err != nil {
		return err
	}
	defer rt.Close()
	open := func(arrival bool) (*sandbox.Plugin, error) {
		return loader.Open(ctx, rt, pipeline, loader.Options{
			Fetch: fetchPlugin, Arrival: arrival, Log: slog.New(slog.NewTextHandler(status, nil)),
		})
	}
	// Open the plugin now, so that a bad config is reported before any file is truncated, and before waiting on a pipe.
	plugin, err := open(true)
	if ctx.Err() != nil {
		return exitInterrupted
	} else if err != nil {
		return err
	}
	printConfigWarnings(status, loader.Warnings(pipeline, plugin))

	job := replay.Replay{
		Pipeline: pipeline,
		Open: func(arrival bool) (engine.Plugin, error) {
			if arrival {
				return plugin, nil
			}
			return open(false)
		},
		File:    f.file(inputs.files[0], inputs.name(), plugin.Fields()),
		Results: replay.NewLines(status.shareTerminal(cmd.OutOrStdout())),
		Warn:    status.warn, Progress: status.progress,

		StateFolders: statedisk.Folders(cmp.Or(f.stateDir, os.Getenv("WASMARK_STATE_DIR")), cacheDir()),
	}
	for i, source := range inputs.sources {
		if job.Sources == nil {
			job.Sources = map[int]replay.File{}
		}
		job.Sources[source] = f.file(replay.Interruptible(ctx, inputs.files[i]), inputs.files[i].name, plugin.Fields())
	}
	job.Tables, job.TableBytes, err = f.tables.read(pipeline, status.warn)
	if err != nil {
		return err
	}
	var sink *replay.Backfill
	if f.publish {
		conn, err := attach(cmd)
		if err != nil {
			return fmt.Errorf("--publish: %w", err)
		}
		defer conn.Close()
		sink, err = replay.NewBackfill(ctx, conn, &pipeline.Pipeline, inputs.name())
		if err != nil {
			return err
		}
	}
	files, err := newReplayFiles(pipeline, inputs, f.tables)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.close()) }()
	job.Late, job.Rejected, err = files.create(f.late, f.rejected)
	if err != nil {
		return err
	}
	if sink != nil {
		job.PublishTo(sink)
	}

	// Otherwise a closed standard output would kill the process before the other files are flushed.
	signal.Ignore(syscall.SIGPIPE)
	summary, err := job.Run(ctx)
	if isClosedPipe(err) {
		status.clear()
		if f.late != "" || f.rejected != "" {
			status.warn(fmt.Sprintf("the output was closed, so --late and --rejected cover only the first %d records", summary.Records))
		}
		return nil
	}
	status.summarize(pipeline.Name, summary, f)
	if sink != nil {
		status.published(pipeline.Sink.Stream, sink)
	}
	if errors.Is(err, context.Canceled) {
		fmt.Fprintln(status, "interrupted: the windows that were still open gave no result")
		return exitInterrupted
	}
	return err
}

// isClosedPipe reports whether the reader of standard output has gone, as head does.
func isClosedPipe(err error) bool {
	const windowsBrokenPipe, windowsNoData = syscall.Errno(109), syscall.Errno(232)
	fault, ok := errors.AsType[*os.PathError](err)
	return ok && fault.Path == os.Stdout.Name() && (errors.Is(fault, syscall.EPIPE) ||
		runtime.GOOS == "windows" && (errors.Is(fault, windowsBrokenPipe) || errors.Is(fault, windowsNoData)))
}
