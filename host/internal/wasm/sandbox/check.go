package sandbox

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite"
)

const (
	exportMemory     = "memory"
	exportInitialize = "_initialize"
	markerPrefix     = "wasmark_abi_v"

	plainSignature  = "() -> ()"
	bufferSignature = "(i32) -> (i32)"
	limitSignature  = "(i32) -> ()"
	opSignature     = "(i32, i32, i32) -> (i64)"
)

// operations lists every operation, with the feature that announces it if it is optional.
var operations = [...]struct {
	op      abi.Op
	feature abi.Feature
}{
	{abi.OpDescribe, 0}, {abi.OpConfigure, 0}, {abi.OpRelease, 0},
	{abi.OpExtract, 0}, {abi.OpAdd, 0}, {abi.OpFinish, 0},
	{abi.OpMerge, abi.FeatureMerge}, {abi.OpMigrate, abi.FeatureMigrate}, {abi.OpDiff, abi.FeatureDiff},
	{abi.OpHold, abi.FeatureHold},
}

// checkInterface refuses what can be refused before the slow step, compiling.
func checkInterface(m *rewrite.Module) error {
	var newest uint64
	for name := range m.Exports {
		if number, ok := strings.CutPrefix(name, markerPrefix); ok {
			version, _ := strconv.ParseUint(number, 10, 32)
			newest = max(newest, version)
		}
	}
	if newest > abi.Version && m.Exports[abi.ExportMarker] == "" {
		return newerABI(newest)
	}
	for _, want := range [][2]string{
		{abi.ExportMarker, plainSignature}, {exportMemory, "memory"}, {abi.ExportBuffer, bufferSignature},
	} {
		if err := checkExport(m, want[0], want[1]); err != nil {
			return err
		}
	}
	if m.Exports[exportInitialize] != "" {
		if err := checkExport(m, exportInitialize, plainSignature); err != nil {
			return err
		}
	} else if m.Exports["_start"] != "" {
		return errors.New("a missing export: _initialize; this is a program, not a library (in Go, build with -buildmode=c-shared)")
	}
	if m.Exports[abi.ExportMemoryLimit] != "" {
		if err := checkExport(m, abi.ExportMemoryLimit, limitSignature); err != nil {
			return err
		}
	}
	if err := checkOperations(m, 0); err != nil {
		return err
	}
	return checkImports(m.Imports)
}

func checkOperations(m *rewrite.Module, features abi.Feature) error {
	for _, o := range operations {
		if o.feature&^features == 0 {
			if err := checkExport(m, string(o.op), opSignature); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkExport(m *rewrite.Module, name, want string) error {
	switch got := m.Exports[name]; got {
	case want:
		return nil
	case "":
		return fmt.Errorf("a missing export: %s; build the plugin with a Wasmark SDK, or export it as %s", name, want)
	default:
		return fmt.Errorf("a wrong signature: export %s is %s, and must be %s", name, got, want)
	}
}

func checkImports(imports []rewrite.Import) error {
	for _, imp := range imports {
		f, ok := wasiFunctions[imp.Name]
		if !ok || imp.Module != wasiModule {
			return fmt.Errorf("an import that is not offered: %.80q from %.80q; a plugin can import only functions of %s",
				imp.Name, imp.Module, wasiModule)
		}
		if want := f.signature(); imp.Signature != want {
			return fmt.Errorf("a wrong signature: import %s is %s, and must be %s", imp.Name, imp.Signature, want)
		}
	}
	return nil
}

func newerABI(version uint64) error {
	return fmt.Errorf("a newer ABI: the plugin needs version %d and this host speaks %d; upgrade Wasmark, or build with an older SDK",
		version, abi.Version)
}
