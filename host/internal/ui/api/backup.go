package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// BackupPath is where a backup is taken, and where one is restored.
const BackupPath = "/v1/backup"

// BackupType is the media type of a backup.
const BackupType = "application/zip"

// ErrorTrailer says why a backup ended early. Such a backup lacks its index, so it cannot be restored.
const ErrorTrailer = "Wasmark-Error"

// Restored says what a restore has done.
type Restored struct {
	Taken       time.Time `json:"taken" doc:"When the backup was taken"`
	Pipelines   []Applied `json:"pipelines"`
	Present     []string  `json:"present,omitempty" doc:"The pipelines that were there already, at the same revision"`
	LineageKept int       `json:"lineage_kept,omitempty" doc:"The number of lineage records that were there already, and stay as they are"`
}

// Backup takes a backup.
func (c *Client) Backup(ctx context.Context, out io.Writer) error {
	response, err := c.do(ctx, &c.http, http.MethodGet, BackupPath, "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("copy the backup: %w", err)
	}
	if cause := response.Trailer.Get(ErrorTrailer); cause != "" {
		return errors.New(cause)
	}
	return nil
}

// Restore sends a backup, and waits for as long as the host takes to restore it.
func (c *Client) Restore(ctx context.Context, backup io.Reader) (*Restored, error) {
	transport := c.http.Transport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = 0
	patient := c.http
	patient.Transport = transport
	response, err := c.do(ctx, &patient, http.MethodPost, BackupPath, BackupType, backup)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return decode[Restored](c, response.Body)
}
