package harness

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"
)

// releasedCommit is the release that today's host must be able to take over from.
const releasedCommit = "f36e0ec642fecfc9d746de79ab471cac256d5c3c"

// A Release is what was built from the released commit.
type Release struct {
	Binary string // wasmark, with the built-in plugins of that time
	Plugin string // e2e/testdata/scaled, built with the SDK of that time
}

// Released builds the released commit from git's history, once on each machine.
// Without that history it skips the test, except in CI.
func Released(t *testing.T) Release {
	t.Helper()
	if err := runTool(Root(t), nil, "git", "cat-file", "-e", releasedCommit+"^{commit}"); err != nil {
		skipOutsideCI(t, "this test needs a clone with the released commit in its history: %v", err)
	}
	const binary, plugin = "wasmark" + ExeSuffix, "scaled.wasm"
	dir := cached(t, "wasmark-"+releasedCommit, func(dir string) error {
		source := checkOut(t, releasedCommit)
		if err := runTool(source, nil, "go", "build", "-buildvcs=false", "-o", filepath.Join(dir, binary), "./cmd/wasmark"); err != nil {
			return err
		}
		return buildGoPlugin(source, "./e2e/testdata/scaled", filepath.Join(dir, plugin))
	})
	return Release{filepath.Join(dir, binary), filepath.Join(dir, plugin)}
}

// checkOut unpacks the files of a commit into a new folder.
func checkOut(t T, commit string) string {
	t.Helper()
	archive, source := filepath.Join(t.TempDir(), "source.zip"), t.TempDir()
	Must(t, "export commit "+commit, runTool(Root(t), nil, "git", "archive", "--output", archive, commit))
	files, err := zip.OpenReader(archive)
	Must(t, "open the export", err)
	defer files.Close()
	Must(t, "unpack the export", os.CopyFS(source, files))
	return source
}
