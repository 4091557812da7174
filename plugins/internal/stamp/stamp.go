// Package stamp ties stats.wasm to its source. Each Go version builds other
// bytes, so the module carries a hash of the source instead of being rebuilt
// for comparison.
package stamp

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"
)

// Packages are patterns for the folders of this repository that go into the module.
var Packages = []string{"abi", "plugins/stats", "plugins/stats/internal/*", "sdk/eventtime", "sdk/field", "sdk/raw"}

const (
	sectionName = "wasmark.source"
	notForWasm  = "abi/source.go"
)

// Section returns the custom section that ends a module built from repository.
func Section(repository fs.FS) ([]byte, error) {
	hash := sha256.New()
	for _, dir := range Packages {
		names, err := fs.Glob(repository, dir+"/*.go")
		if err != nil {
			return nil, fmt.Errorf("list sources: %w", err)
		}
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") || name == notForWasm {
				continue
			}
			source, err := fs.ReadFile(repository, name)
			if err != nil {
				return nil, fmt.Errorf("hash sources: %w", err)
			}
			source = bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n")) // as a Windows checkout has it
			hash.Write(fmt.Appendf(nil, "%s %x\n", name, sha256.Sum256(source)))
		}
	}
	header := []byte{0, byte(1 + len(sectionName) + sha256.Size), byte(len(sectionName))}
	return hash.Sum(append(header, sectionName...)), nil
}
