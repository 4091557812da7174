// Package cli is the wasmark command line. Each subcommand has a file of its own, and is listed in newRootCommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake in the command line that is found only after the command has started. It gives exit status 2.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// exitStatus ends the program with that status, and prints nothing more.
type exitStatus int //nolint:errname // a status, which need not be a failure

// exitInterrupted is what shells report for a program that SIGINT ended.
const exitInterrupted exitStatus = 130 //nolint:errname // likewise

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command line in args, without the program's name, and returns the exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Restore the default signal handling after the first signal, so that a second one kills the process.
	context.AfterFunc(ctx, stop)

	// Any error before a command starts is a mistake in the command line.
	started := false
	root := newRootCommand()
	onStart(root, func() { started = true })
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, usage := errors.AsType[usageError](err); usage || !started {
		fmt.Fprintf(os.Stderr, "wasmark: %s\nRun '%s --help' for usage.\n", strings.TrimSpace(err.Error()), cmd.CommandPath())
		return exitUsage
	}
	// Leave out the prefix before file:line:column, so that editors can jump to the error.
	if fault, ok := errors.AsType[*spec.Error](err); !ok || !strings.HasPrefix(err.Error(), fault.Path) {
		fmt.Fprint(os.Stderr, "wasmark: ")
	}
	printError(os.Stderr, err)
	return exitFailure
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "wasmark",
		Short:         "Event-time stream processing for NATS JetStream, with Wasm plugins",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("wasmark {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	root.AddCommand(
		takesValues(newApplyCommand()),
		newBackupCommand(),
		newDeleteCommand(),
		newDemoCommand(),
		takesValues(newDiffCommand()),
		takesValues(newDoctorCommand()),
		newGetCommand(),
		newHistoryCommand(),
		newLineageCommand(),
		newListCommand(),
		newLogsCommand(),
		newPauseCommand(),
		newPluginCommand(),
		newPublishCommand(),
		newRecomputeCommand(),
		newRedriveCommand(),
		takesValues(newReplayCommand()),
		newRestoreCommand(),
		newResumeCommand(),
		newRollbackCommand(),
		newSchemaCommand(),
		takesValues(newServeCommand()),
		newStatusCommand(),
		newTailCommand(),
		takesValues(newTestCommand()),
		takesValues(newTuneCommand()),
		takesValues(newValidateCommand()),
	)
	return root
}

func onStart(cmd *cobra.Command, started func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started()
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		onStart(sub, started)
	}
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if meant := spec.Suggest(unknown.GetSpecifiedName(), names); meant != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, meant)
	}
	return err
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// cacheDir returns the folder for compiled plugins, or "" if this user has none.
func cacheDir() string {
	if dir := os.Getenv("WASMARK_CACHE_DIR"); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "wasmark")
}
