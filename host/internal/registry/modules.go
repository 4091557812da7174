package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/host/internal/stream"
)

// moduleVersion is the format of the module records that this release writes.
const moduleVersion = 1

// module is the record that says that a plugin's bytes are stored whole.
type module struct {
	Version int `json:"version"`
	stream.Object
}

// Digest returns the name under which a module is stored.
func Digest(wasm []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(wasm)) }

func moduleKey(digest string) string { return "module." + strings.TrimPrefix(digest, "sha256:") }

// PutModule stores a plugin's bytes. The built-in plugin is stored too, so that
// a newer host recovers with the very code that made a checkpoint.
func (s Store) PutModule(ctx context.Context, wasm []byte) error {
	digest := Digest(wasm)
	if _, err := s.Module(ctx, digest); err == nil {
		return nil
	}
	object, err := s.Objects.Put(ctx, moduleKey(digest), wasm)
	if err == nil {
		record := stream.Message{Subject: s.Table.Subject(moduleKey(digest)), Data: stream.Encode(module{moduleVersion, object})}
		_, err = s.Table.Broker.Publish(ctx, s.Table.Stream, record)
	}
	if err != nil {
		return fmt.Errorf("store the plugin: %w", err)
	}
	return nil
}

// Module returns the bytes of the plugin with a digest.
func (s Store) Module(ctx context.Context, digest string) ([]byte, error) {
	var record module
	if _, err := s.Table.Get(ctx, moduleKey(digest), moduleVersion, &record); err != nil {
		return nil, err
	}
	wasm, err := s.Objects.Get(ctx, record.Object)
	if err != nil && !errors.Is(err, stream.ErrNoMessage) {
		return nil, err
	}
	if Digest(wasm) != digest {
		return nil, fmt.Errorf("plugin %s is missing from stream %s, or damaged: applying the pipeline's file stores it again", digest, s.Objects.Stream)
	}
	return wasm, nil
}
