package wasmtest

import (
	"os"
	"path/filepath"
)

// CacheDir is where tests keep compiled modules from one run to the next, or "" if there is no such place.
func CacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "wasmark-tests")
}
