// Package limit holds the bounds on what users send, each with its reason.
// docs/limits.md lists them for users.
package limit

const (
	// RecordBytes bounds a record's payload. It is the largest message that
	// NATS recommends, and a guest with the default memory holds it with ease.
	RecordBytes = 8 << 20

	// KeyBytes bounds a key, which is held in memory for every open window.
	KeyBytes = 16 << 10

	// EventsPerRecord bounds what one record may turn into, and so the time
	// for which it holds up the pipeline.
	EventsPerRecord = 10_000

	// PackedResults bounds sink.pack. A pipeline that reads such a message is held up as long as by one record.
	PackedResults = EventsPerRecord

	// Partitions bounds the partitions of one pipeline. Each is kept and
	// checkpointed, and a field that is unique per record would grow them for ever.
	Partitions = 250_000

	// PartitionBytes bounds a partition's name, for the same reason.
	PartitionBytes = 1 << 10

	// WindowsPerEvent bounds size/slide: one event can cause that many results.
	WindowsPerEvent = 10_000

	// ReasonBytes bounds a message from a plugin, which travels in a header and in logs.
	ReasonBytes = 1 << 10

	// PipelineBytes bounds a pipeline file, which is stored as one message.
	PipelineBytes = 256 << 10

	// PluginBytes bounds a module, whose compile time grows with its size.
	PluginBytes = 32 << 20
)
