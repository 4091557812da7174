package limit

import "time"

const (
	// PipelineDepth bounds nesting in a pipeline file. The YAML parser's
	// memory grows with the square of the depth.
	PipelineDepth = 20

	// PipelineValues bounds the keys and values of a pipeline file, counted
	// again for each alias, since a few aliases can stand for billions.
	PipelineValues = 50_000

	// PipelineKeyBytes bounds a key in a pipeline file, which the YAML parser
	// copies once for everything beneath it.
	PipelineKeyBytes = 256

	// NameBytes bounds the name of a pipeline or a stream, which becomes part
	// of subjects and, on the broker, of file names.
	NameBytes = 128

	// PipelineSubjectBytes bounds a subject in a pipeline file. NATS closes a
	// connection whose protocol line passes 4 KiB, and a key and a reply
	// subject have to fit there too.
	PipelineSubjectBytes = 1 << 10

	// Shards bounds the shards of a pipeline. Each sends its own watermark
	// messages, which every reader of the results has to get through.
	Shards = 64

	// KeyGroups bounds the key groups of a pipeline. If the source splits the
	// keys, a shard's consumer has a subject filter for each group that it owns.
	KeyGroups = 1024

	// Duration bounds every duration in a pipeline, so that the sum of a size
	// and an allowed lateness still fits in int64 nanoseconds.
	Duration = 36500 * 24 * time.Hour
)
