package pluginstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func digestOf(m *stored.Module) string {
	return digestPrefix + strings.TrimPrefix(m.Name, stored.ModulePrefix)
}

const digestPrefix = "sha256:"

// Digest returns the name under which a module is stored.
func Digest(wasm []byte) string { return fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(wasm)) }

func moduleKey(digest string) string {
	return stored.ModulePrefix + strings.TrimPrefix(digest, digestPrefix)
}

// PutModule stores a plugin's bytes. The built-in plugin is stored too, so that a newer host recovers with exactly the code
// that wrote the checkpoint.
func (s Store) PutModule(ctx context.Context, wasm []byte) error {
	digest := Digest(wasm)
	if _, err := s.Module(ctx, digest); err == nil {
		return nil
	}
	// Every apply reads the last chunk, in HasModule, so that holds one byte.
	last := max(len(wasm)-1, 0)
	object, _, err := s.Objects.PutParts(ctx, moduleKey(digest), wasm[:last], wasm[last:])
	if err == nil {
		record := stored.Module{Version: stored.ModuleVersion, Object: object, Bytes: len(wasm), Stored: time.Now().UTC()}
		err = s.Table.Put(ctx, moduleKey(digest), record)
	}
	if err != nil {
		return store.WriteError("store the plugin", err)
	}
	return nil
}

// KeepModule stores a plugin's bytes again if they have been deleted. Unlike PutModule it does not read them back.
func (s Store) KeepModule(ctx context.Context, digest string, wasm []byte) error {
	if _, err := s.module(ctx, digest); !errors.Is(err, ErrNoPlugin) {
		return err
	}
	return s.PutModule(ctx, wasm)
}

// HasModule reports whether a plugin's record and the end of its bytes are stored. It does not read the rest.
func (s Store) HasModule(ctx context.Context, digest string) (bool, error) {
	record, err := s.module(ctx, digest)
	if errors.Is(err, ErrNoPlugin) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return s.Objects.Holds(ctx, record.Object)
}

func (s Store) module(ctx context.Context, digest string) (*stored.Module, error) {
	record := &stored.Module{}
	revision, err := s.Table.Get(ctx, moduleKey(digest), stored.ModuleVersion, record)
	if err == nil && revision == 0 {
		err = fmt.Errorf("%w: %s", ErrNoPlugin, digest)
	}
	return record, err
}

// Module returns the bytes of the plugin with a digest.
func (s Store) Module(ctx context.Context, digest string) ([]byte, error) {
	record, err := s.module(ctx, digest)
	if err != nil && !errors.Is(err, ErrNoPlugin) {
		return nil, err
	}
	wasm, err := s.Objects.Get(ctx, record.Object)
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
		return nil, err
	}
	if Digest(wasm) != digest {
		return nil, fmt.Errorf("plugin %s is missing from stream %s, or damaged: pushing it, or applying the pipeline's file, "+
			"stores it again", digest, s.Objects.Stream)
	}
	return wasm, nil
}

// removeModule removes a plugin's bytes, unless inUse returns an error.
//
// It may race with an apply. An apply stores its definition and then calls KeepModule, while removeModule removes the record
// and then calls inUse. Whichever comes second therefore sees what the other did.
func (s Store) removeModule(ctx context.Context, digest string, inUse func() error) error {
	objects, err := s.Objects.Broker.Info(ctx, s.Objects.Stream)
	if err != nil {
		return err
	}
	record, err := s.module(ctx, digest)
	if err != nil {
		return err
	}
	if err := s.Table.Remove(ctx, moduleKey(digest)); err != nil {
		return err
	}
	if err := inUse(); err != nil {
		return errors.Join(err, s.Table.Put(context.WithoutCancel(ctx), moduleKey(digest), record))
	}
	return s.Objects.Remove(ctx, moduleKey(digest), objects.Last+1)
}
