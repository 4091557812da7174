package backup

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Write takes a backup. Each pipeline is copied as it stood at one moment, and none has to wait for that.
func Write(ctx context.Context, host *cluster.Host, out io.Writer) error {
	index := &stored.Backup{Version: stored.BackupVersion, Taken: time.Now().UTC()}
	w := &writer{
		archiveWriter: archiveWriter{zip: zip.NewWriter(out), taken: index.Taken, written: map[string]bool{}},
		host:          host, table: host.Definitions.Table,
	}
	stateKeys, err := w.listPipelines(ctx)
	if err != nil {
		return fmt.Errorf("list the pipelines: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(stateKeys)) {
		p, err := w.addPipeline(ctx, name, stateKeys[name])
		if err != nil {
			return fmt.Errorf("back up %s: %w", name, err)
		}
		if p.Definition.Revision > 0 {
			index.Pipelines = append(index.Pipelines, *p)
		}
	}
	if err := w.addPlugins(ctx, index); err != nil {
		return fmt.Errorf("back up the plugins: %w", err)
	}
	index.Lineage, err = w.records(ctx, stored.LineagePrefix, w.addLineageObject)
	if err != nil {
		return fmt.Errorf("back up the lineage: %w", err)
	}
	return w.finish(index)
}

type writer struct {
	archiveWriter
	host  *cluster.Host
	table store.Table
}

// listPipelines returns the keys of the state records, by pipeline. It includes deleted pipelines, whose generations and epochs
// a new pipeline of the same name has to pass.
func (w *writer) listPipelines(ctx context.Context) (map[string][]string, error) {
	keys := map[string][]string{}
	for _, prefix := range []string{stored.DefinitionPrefix, stored.StatePrefix} {
		found, err := w.table.Keys(ctx, prefix+"*")
		if err != nil {
			return nil, err
		}
		for _, key := range found {
			name, _ := stored.SplitKey(key[len(prefix):])
			keys[name] = append(keys[name], key[len(prefix):])
		}
	}
	return keys, nil
}

// attempts is how often a pipeline is read again, because it changed or replaced its checkpoint meanwhile.
const attempts = 20

var errChanged = errors.New("it keeps being changed")

func (w *writer) addPipeline(ctx context.Context, name string, keys []string) (p *stored.BackupPipeline, err error) {
	segments := map[string][]string{} // those that have been copied, which the next checkpoint mostly shares
	for range attempts {
		p, err = w.readPipeline(ctx, name, keys)
		for i := 0; err == nil && i < len(p.States); i++ {
			err = w.addCheckpoint(ctx, &p.States[i], segments)
		}
		if !errors.Is(err, errChanged) && !errors.Is(err, checkpoint.ErrReplaced) {
			break
		}
	}
	if err != nil || !p.Definition.Exists() {
		return p, err
	}
	return p, w.addTables(ctx, p)
}

func (w *writer) addTables(ctx context.Context, p *stored.BackupPipeline) error {
	for _, d := range append([]*stored.Definition{p.Definition}, p.History...) {
		for _, t := range d.PipelineOrStub().Tables {
			if t.Digest == "" || slices.Contains(p.Tables, t.Digest) {
				continue
			}
			rows, err := w.host.Tables.ReadFile(ctx, d.Name, t.Digest)
			if err == nil {
				_, err = w.add(rows)
			}
			if err != nil {
				return fmt.Errorf("table %s of revision %d: %w", t.Name, d.Revision, err)
			}
			p.Tables = append(p.Tables, t.Digest)
		}
	}
	return nil
}

// addPlugins adds the modules that the pipelines need, whose loss is an error, and all others.
func (w *writer) addPlugins(ctx context.Context, index *stored.Backup) (err error) {
	index.Tags, err = w.records(ctx, stored.TagPrefix, func(context.Context, *stored.BackupRecord, *jetstream.Message) error { return nil })
	if err != nil {
		return err
	}
	listed, err := w.host.Plugins.List(ctx)
	if err != nil {
		return err
	}
	digests := map[string]bool{}
	for _, plugin := range listed {
		digests[plugin.Digest] = true
	}
	for _, p := range index.Pipelines {
		digests[p.Definition.Plugin] = true
		for _, s := range p.States {
			for _, ref := range s.State.Checkpoints {
				digests[ref.Plugin] = true
			}
		}
	}
	delete(digests, "")
	index.Modules = slices.Sorted(maps.Keys(digests))
	for _, digest := range index.Modules {
		wasm, err := w.host.Plugins.Module(ctx, digest)
		if err == nil {
			_, err = w.add(wasm)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// records reads the records with a prefix, and has complete add what each points to.
func (w *writer) records(
	ctx context.Context, prefix string, complete func(context.Context, *stored.BackupRecord, *jetstream.Message) error,
) (records []stored.BackupRecord, err error) {
	keys, err := w.table.Keys(ctx, prefix+"*.*")
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		m, err := w.table.Broker.Last(ctx, w.table.Stream, w.table.Subject(key))
		r := stored.BackupRecord{Key: key, Data: m.Data}
		if err == nil {
			err = complete(ctx, &r, &m)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		records = append(records, r)
	}
	return records, nil
}

func (w *writer) addLineageObject(ctx context.Context, r *stored.BackupRecord, m *jetstream.Message) error {
	var record stored.LineageRecord
	if err := store.Decode(m, stored.LineageVersion, &record); err != nil || record.Object == nil {
		return err
	}
	content, err := w.host.Plugins.Objects.Get(ctx, *record.Object)
	if err == nil {
		r.Object, err = w.add(content)
	}
	return err
}
