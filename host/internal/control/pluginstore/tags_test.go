package pluginstore

import (
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

func TestTagsAtTheirLimits(t *testing.T) {
	longest := strings.Repeat("a", limit.PluginNameBytes)
	for _, c := range []struct {
		name, version string
		valid         bool
	}{
		{longest, longest, true}, {"a-b_1", "1.2.0-rc.1+7", true},
		{longest + "a", "1", false}, {"a", longest + "a", false}, {"", "1", false}, {"a", "", false},
		{"a.b", "1", false}, {"a", "*", false}, {"a", "1@2", false}, {"a", "1.wasm", false},
	} {
		if err := CheckTag(c.name, c.version); (err == nil) != c.valid {
			t.Errorf("%s@%s: %v", c.name, c.version, err)
		}
	}
}
