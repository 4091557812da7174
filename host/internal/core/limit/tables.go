package limit

const (
	// PipelineTables bounds the tables of a pipeline. Each bucket costs a request for every batch of records.
	PipelineTables = 16

	// RowBytes bounds a row of a table, which is copied into the plugin for every record that needs it.
	RowBytes = 64 << 10

	// RowKeyBytes bounds the key of a row.
	RowKeyBytes = 1 << 10

	// TableBytes bounds a table, which is kept in memory.
	TableBytes = 1 << 30

	// LookupsPerRecord bounds the different rows that one record may ask for. It allows one for each event of a record.
	LookupsPerRecord = EventsPerRecord

	// LookupBytes bounds those rows together, so that they fit into the plugin beside the record.
	LookupBytes = RecordBytes

	// LookupRounds bounds how often a record may ask for more rows, as it does when one row has the key of the next.
	// The plugin extracts the record again each time.
	LookupRounds = 64
)
