package limit

import "time"

const (
	// AppliedPipelines bounds the pipelines of one request.
	AppliedPipelines = 1000

	// KeyWindows bounds the open windows that are listed for one key. Each takes a call of the plugin.
	KeyWindows = 1000
	// KeyParts and KeyPartBytes bound the panes or sessions that are copied for that, during which the pipeline waits.
	KeyParts     = 2 * WindowsPerEvent
	KeyPartBytes = 64 << 20
	// KeyQueries bounds the keys that one host evaluates at once. Each may need an instance of a plugin.
	KeyQueries = 4

	// RereadWindows bounds the windows of a comparison, and the earlier results that a recompute looks for. They are held in memory.
	RereadWindows = 2_000_000
	// Rereads bounds the comparisons, and likewise the recomputes, that one host runs at once. Each takes as much as a pipeline.
	Rereads = 2

	// PluginLogEntries and PluginLogBytes bound what a host keeps of one pipeline's plugin log, and PluginLogsBytes of all together.
	PluginLogEntries = 1000
	PluginLogBytes   = 256 << 10
	PluginLogsBytes  = 32 << 20
	// StackBytes bounds a plugin's stack trace, which is one entry of the log.
	StackBytes = 8 << 10

	// BackupBytes bounds a backup that is restored. The host keeps it in a temporary file, to check all of it first.
	BackupBytes = 256 << 30
	// BackupRecordBytes bounds one entry of a backup, which is read whole.
	BackupRecordBytes = 4 << 30
	// BackupStall is how long the sender or the receiver of a backup may be silent.
	BackupStall = 5 * time.Minute
)
