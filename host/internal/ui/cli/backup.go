package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/backup"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

func takesBackupFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" || args[0] == "-" {
		return fmt.Errorf("%s needs the name of one file", cmd.Name())
	}
	return nil
}

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy all that the hosts store into one file, while they run",
		Long: `Copy the pipelines, their history and tables, a checkpoint of each, the plugins and the
lineage into one file. It holds every plugin's config, so only its owner may read it.

It does not hold your source and sink streams. Copy those after it: first the sinks, while
their pipelines are paused, and then the sources.`,
		Example: "  wasmark backup wasmark-2026-03-01.zip",
		Args:    takesBackupFile,
	}
	force := cmd.Flags().Bool("force", false, "replace the file if it exists, once the new backup is whole")
	return remoteCommand(cmd, func(r *remote, args []string) error {
		if _, err := os.Lstat(args[0]); !*force && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s exists: choose another name, or add --force", args[0])
		}
		return r.backup(args[0])
	})
}

// backup gives the file its name only when it has been read through and is on the disk.
func (r *remote) backup(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := r.Backup(r.ctx, file); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	archive, err := backup.Open(file, size)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	pipelines, plugins, lineage := archive.Counts()
	summary := map[string]any{"file": path, "bytes": size, "pipelines": pipelines, "plugins": plugins, "lineage_records": lineage}
	return r.report(summary, "%s holds %s, %s and %s (%s)", path, humanize.Count(pipelines, "pipeline"),
		humanize.Count(plugins, "plugin"), humanize.Count(lineage, "lineage record"), humanize.RoundedSize(size))
}
