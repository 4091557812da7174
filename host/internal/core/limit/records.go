package limit

const (
	// HeaderSearchLines bounds how far down a CSV file its header may be.
	// The lines are held in memory until it is found.
	HeaderSearchLines = 50

	// RowLines bounds the lines of one CSV row, and so how far a quote that is
	// never closed makes the reader look ahead.
	RowLines = 1000

	// Columns bounds the columns of a CSV file, each of which is named in every record.
	Columns = 16_384

	// CaptureLineBytes bounds a line of a capture. It holds the largest
	// payload with every byte escaped, and its headers.
	CaptureLineBytes = 7 * RecordBytes
)
