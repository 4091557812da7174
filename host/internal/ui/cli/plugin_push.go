package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

func newPluginPushCommand() *cobra.Command {
	var name, version string
	cmd := &cobra.Command{
		Use:   "push [FILE]",
		Short: "Upload a plugin as NAME@VERSION",
		Long: `Upload a module, which the host checks at once. Pipelines then refer to it as
NAME@VERSION. A version never changes: pushing the same bytes again succeeds, and
other bytes are refused.

FILE is plugin.wasm by default, and the name and version are those in the plugin.yaml
beside it.`,
		Example: "  wasmark plugin push\n  wasmark plugin push visitors.wasm --name visitors --version 1.2.0",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVar(&name, "name", "", "the plugin's `NAME`")
	cmd.Flags().StringVar(&version, "version", "", "its `VERSION`, such as 1.2.0")
	return remoteCommand(cmd, func(r *remote, args []string) error {
		path, wasm, err := readPluginFile(args)
		if err != nil {
			return err
		}
		ref, err := refToPush(filepath.Join(filepath.Dir(path), pluginManifest), name, version)
		if err != nil {
			return err
		}
		pushed, err := r.Push(r.ctx, ref, wasm)
		if err != nil {
			return err
		}
		if !pushed.Created {
			return r.report(pushed, "%s unchanged (%s)", ref, shortDigest(pushed.Digest))
		}
		return r.report(pushed, "%s pushed (%s, %s)", ref, shortDigest(pushed.Digest), moduleSize(pushed.Bytes))
	})
}

// readPluginFile reads the module that the argument names, or that of the project in it or here.
func readPluginFile(args []string) (path string, wasm []byte, err error) {
	path = cmp.Or(append(args, ".")...)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, pluginModule)
	}
	wasm, err = loader.ReadModule(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Base(path) == pluginModule:
		err = fmt.Errorf("there is no file %s: in a plugin's project, run `wasmark plugin build` first; elsewhere, name a .wasm file", path)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("there is no file %s; a stored plugin goes by NAME@VERSION, as in `wasmark plugin list`", path)
	case err == nil && len(wasm) == 0:
		err = fmt.Errorf("%s is empty", path)
	}
	return path, wasm, err
}

// refToPush returns NAME@VERSION. It reads the name and the version from the manifest, unless the flags give them.
func refToPush(manifest, name, version string) (string, error) {
	if name == "" || version == "" {
		text, err := os.ReadFile(manifest)
		if errors.Is(err, fs.ErrNotExist) {
			return "", usageErrorf("there is no %s, so push needs --name and --version", manifest)
		}
		if err != nil {
			return "", fmt.Errorf("read %s: %w", manifest, err)
		}
		report := &yamlnode.Report{Path: manifest}
		documents := yamlnode.Read(report, text, yamlnode.Standard)
		if err := report.Err(); err != nil {
			return "", fmt.Errorf("read %w", err)
		}
		// Values are taken as written, since 1.10 read as a number would be version 1.1.
		written := func(key string) string {
			if len(documents) == 0 || documents[0].Child(key) == nil {
				return ""
			}
			return documents[0].Child(key).Text
		}
		name, version = cmp.Or(name, written("name")), cmp.Or(version, written("version"))
		if name == "" || version == "" {
			return "", fmt.Errorf("%s needs the keys name and version, unless --name and --version give them", manifest)
		}
	}
	return name + "@" + version, pluginstore.CheckTag(name, version)
}
