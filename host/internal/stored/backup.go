package stored

import (
	"encoding/json"
	"time"
)

// BackupVersion is the format of the backups that this release writes.
const BackupVersion = 1

// A backup is a zip archive. Its last file is the index, and each of the others is named by the digest of its content.
const (
	BackupIndex   = "backup.json"
	BackupContent = "content/"
)

// Backup is the index of a backup. Its records keep their own versions. It refers to large things by digest, as in sha256:HEX.
type Backup struct {
	Version   int              `json:"version"`
	Taken     time.Time        `json:"taken"`
	Pipelines []BackupPipeline `json:"pipelines"`
	Modules   []string         `json:"modules"`
	Tags      []BackupRecord   `json:"tags"`
	Lineage   []BackupRecord   `json:"lineage"`
}

// BackupPipeline is all that is stored under one pipeline's name. The pipeline may have been deleted.
type BackupPipeline struct {
	Definition *Definition   `json:"definition"`
	History    []*Definition `json:"history,omitempty"`
	Tables     []string      `json:"tables,omitempty"`
	Recompute  *Recompute    `json:"recompute,omitempty"`
	States     []BackupState `json:"states,omitempty"`
}

// BackupState is the state record of a pipeline or a shard, with its newest checkpoint.
type BackupState struct {
	Key      string              `json:"key"`
	State    State               `json:"state"`
	Marker   *Marker             `json:"marker,omitempty"` // unless the sink holds it
	Manifest string              `json:"manifest,omitempty"`
	Segments map[string][]string `json:"segments,omitempty"` // the blocks of each, by the name in the manifest
}

// BackupRecord is a record of the control stream as it was stored.
type BackupRecord struct {
	Key    string          `json:"key"`
	Data   json.RawMessage `json:"data"`
	Object string          `json:"object,omitempty"` // the content of the object that it points to
}
