package stored

// BucketView is how much of a bucket's history some records have seen.
type BucketView struct {
	Seq    uint64 `json:"seq"`
	From   int64  `json:"from"`              // as in the [History], which it so identifies
	MaxAge int64  `json:"max_age,omitempty"` // the bucket's limit on the age of a row
}

// HistoryVersion is the format of the histories that this release creates.
const HistoryVersion = 1

// History is in the metadata of the stream that mirrors a bucket.
type History struct {
	Version int   `json:"version"`
	Created int64 `json:"bucket_created"`
	From    int64 `json:"from"` // the broker's time when the mirror was created; it lacks what was overwritten before
}

// TablePrefix starts the name of the object that holds a pipeline's table. The pipeline's name and the table's digest follow.
const TablePrefix = "table."
