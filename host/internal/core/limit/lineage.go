package limit

const (
	// LineageRecordBytes bounds a declared system or an OpenLineage job as it is stored, which is in one message.
	LineageRecordBytes = 256 << 10

	// LineageImportBytes bounds what is kept of a dbt project. Every host holds that in memory.
	LineageImportBytes = 32 << 20

	// LineageRecords bounds the systems, jobs, projects and figures that are stored. Every host holds
	// them in memory, and a scheduler that puts a date in its jobs' names would add to them for ever.
	LineageRecords = 100_000

	// LineageBatchEvents bounds a batch of OpenLineage events. They are stored one by one, within one request's time.
	LineageBatchEvents = 10_000

	// LineageNameBytes bounds the name and the cluster of an outside system, which go into URLs.
	LineageNameBytes = 1 << 10

	// LineageTextBytes is how much of an imported description or query is kept.
	LineageTextBytes = 8 << 10

	// LineageConfigBytes bounds a key or a value of a dbt node's config that is kept for selectors. Longer ones are SQL or prose.
	LineageConfigBytes = 256

	// ManifestBytes bounds a dbt manifest, which is read whole before most of it is dropped.
	ManifestBytes = 512 << 20

	// ViewNodes bounds a neighbourhood, however far it is expanded, since a browser has to lay it out.
	ViewNodes = 1000
)
