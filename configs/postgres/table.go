package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"
)

//go:embed schema.sql
var schema string

// table applies the upsert rule of docs/time.md.
type table struct {
	db               *pgx.Conn
	stream, subjects string
	position         uint64
}

type bounds struct{ Start, End time.Time }

type result struct {
	bounds
	Pipeline, Key        string
	Generation, Revision int64
	Partial, Deleted     bool
	Replaces             []bounds
	Value                json.RawMessage
}

func (t *table) open(ctx context.Context) error {
	if _, err := t.db.Exec(ctx, schema); err != nil {
		return err
	}
	// The update waits for any transaction that a killed consumer has left under way.
	return t.db.QueryRow(ctx, `INSERT INTO wasmark_positions (stream, subjects) VALUES ($1, $2)
		ON CONFLICT (stream, subjects) DO UPDATE SET stream = $1 RETURNING sequence`, t.stream, t.subjects).Scan(&t.position)
}

// store applies the results among the messages, and moves the position past them.
func (t *table) store(ctx context.Context, messages []jetstream.Msg) error {
	last, err := messages[len(messages)-1].Metadata()
	if err != nil {
		return err
	}
	var statements pgx.Batch
	for _, m := range messages {
		if m.Headers().Get("Wasmark-Reason") != "" || strings.HasPrefix(m.Subject(), "_wasmark.") {
			continue // a late or rejected record, a watermark or a marker
		}
		for line := range bytes.Lines(m.Data()) { // there are several under sink.pack
			var r result
			if err := json.Unmarshal(line, &r); err != nil {
				return fmt.Errorf("a message on %s is no result: %w", m.Subject(), err)
			}
			r.queue(&statements)
		}
	}
	err = pgx.BeginFunc(ctx, t.db, func(tx pgx.Tx) error {
		moved, err := tx.Exec(ctx, `UPDATE wasmark_positions SET sequence = $4 WHERE (stream, subjects, sequence) = ($1, $2, $3)`,
			t.stream, t.subjects, t.position, last.Sequence.Stream)
		if err != nil {
			return err
		}
		if moved.RowsAffected() == 0 {
			return errors.New("another consumer has moved the position")
		}
		return tx.SendBatch(ctx, &statements).Close()
	})
	if err == nil {
		t.position = last.Sequence.Stream
	}
	return err
}

func (r *result) queue(statements *pgx.Batch) {
	const window = `(pipeline, key_hash, window_start, window_end) = ($1, $2, $3, $4)`
	hash := sha256.Sum256([]byte(r.Key))
	for _, old := range r.Replaces {
		statements.Queue(`DELETE FROM wasmark_results WHERE `+window+` AND generation <= $5`,
			r.Pipeline, hash[:], old.Start, old.End, r.Generation)
	}
	if r.Deleted {
		statements.Queue(`DELETE FROM wasmark_results WHERE `+window+` AND (generation, revision) < ($5, $6)`,
			r.Pipeline, hash[:], r.Start, r.End, r.Generation, r.Revision)
		return
	}
	statements.Queue(`INSERT INTO wasmark_results AS old
		(pipeline, key_hash, window_start, window_end, generation, revision, key, partial, value) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (pipeline, key_hash, window_start, window_end) DO UPDATE SET generation = $5, revision = $6, partial = $8, value = $9
		WHERE (old.generation, old.revision) < ($5, $6)`,
		r.Pipeline, hash[:], r.Start, r.End, r.Generation, r.Revision,
		strings.ReplaceAll(r.Key, "\x00", "\uFFFD"), r.Partial, string(r.Value)) // PostgreSQL's text cannot hold a zero byte
}
