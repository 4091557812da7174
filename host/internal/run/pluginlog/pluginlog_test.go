package pluginlog

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

var quiet = slog.New(slog.DiscardHandler)

func TestALogKeepsItsNewestEntriesInOrder(t *testing.T) {
	var logs Logs
	log := logs.Tee("p", quiet)
	for i := range limit.PluginLogEntries + 5 {
		log.Info("plugin output", "stream", "stdout", "text", fmt.Sprint(i))
	}
	all := logs.After("p", time.Time{})
	if len(all) != limit.PluginLogEntries || all[0].Text != "5" || all[0].Kind != "stdout" {
		t.Fatalf("%d entries are kept, from %+v", len(all), all[0])
	}
	for i, e := range all {
		if later := len(logs.After("p", e.Time)); later != len(all)-1-i {
			t.Fatalf("%d entries follow number %d", later, i)
		}
	}
}

func TestLoudPluginsDoNotPushAQuietOneOut(t *testing.T) {
	var logs Logs
	logs.Tee("quiet", quiet).Warn("plugin warning", "message", "once")
	line := strings.Repeat("x", 8<<10)
	for i := range 2 * limit.PluginLogsBytes / len(line) {
		logs.Tee(fmt.Sprint("loud", i%300), quiet).Info("plugin output", "text", line)
	}
	if got := logs.After("quiet", time.Time{}); logs.bytes > limit.PluginLogsBytes || len(got) != 1 || got[0].Text != "once" {
		t.Errorf("the logs hold %d bytes, and the quiet one %+v", logs.bytes, got)
	}
}
