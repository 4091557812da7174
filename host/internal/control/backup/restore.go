package backup

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Restored says what a restore has done.
type Restored struct {
	Pipelines []*stored.Definition
	Present   []string // the pipelines that were there already, as the backup has them
	// LineageKept counts the lineage records that the hosts have in another form, which stays.
	LineageKept int
}

// Restore adds what a backup holds to what the hosts have. If any pipeline or version of a plugin is there in another form, it
// changes nothing. After a failure it can be run again, and goes on.
func (a *Archive) Restore(ctx context.Context, host *cluster.Host) (*Restored, error) {
	r := &restorer{Archive: a, host: host, table: host.Definitions.Table}
	missing, err := r.plan(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.restore(ctx, missing); err != nil {
		return nil, fmt.Errorf("%w; what has been restored stays, and the same command goes on with the rest", err)
	}
	return &r.done, nil
}

type restorer struct {
	*Archive
	host  *cluster.Host
	table store.Table
	done  Restored
}

// plan returns the pipelines to restore.
func (r *restorer) plan(ctx context.Context) (missing []*stored.BackupPipeline, err error) {
	var taken, deleted []string
	for i := range r.Index.Pipelines {
		p := &r.Index.Pipelines[i]
		d := p.Definition
		switch present, err := r.host.Definitions.Record(ctx, d.Name); {
		case err != nil:
			return nil, err
		case present.Revision == 0:
			missing = append(missing, p)
		case present.Deleted && d.Exists():
			missing, deleted = append(missing, p), append(deleted, d.Name)
		case !d.Exists():
		case present.Revision == d.Revision && present.Applied.Equal(d.Applied):
			r.done.Present = append(r.done.Present, d.Name)
		default:
			taken = append(taken, d.Name)
		}
	}
	if shown := min(len(taken), 10); shown > 0 {
		return nil, refusal.Errorf("nothing is restored, because the hosts have other pipelines under %d of its names (%s): "+
			"a restore overwrites none, so delete those first", len(taken), strings.Join(taken[:shown], ", "))
	}
	for _, record := range r.Index.Tags {
		var tag, present stored.Tag
		seq, err := r.table.Get(ctx, record.Key, stored.TagVersion, &present)
		if err == nil {
			err = json.Unmarshal(record.Data, &tag)
		}
		if err != nil {
			return nil, err
		}
		if seq > 0 && present.Digest != tag.Digest {
			return nil, refusal.Errorf("nothing is restored, because the hosts have other code as plugin %s, "+
				"and a version never changes", tag.Ref)
		}
	}
	return missing, r.awaitErasure(ctx, deleted)
}

func (r *restorer) restore(ctx context.Context, pipelines []*stored.BackupPipeline) error {
	for _, digest := range r.Index.Modules {
		wasm, err := r.content(digest)
		if err == nil {
			err = r.host.Plugins.PutModule(ctx, wasm)
		}
		if err != nil {
			return fmt.Errorf("restore plugin %s: %w", digest, err)
		}
	}
	for _, record := range r.Index.Tags {
		if err := r.restoreTag(ctx, record); err != nil {
			return fmt.Errorf("restore %s: %w", record.Key, err)
		}
	}
	for _, record := range r.Index.Lineage {
		if err := r.restoreLineage(ctx, record); err != nil {
			return fmt.Errorf("restore %s: %w", record.Key, err)
		}
	}
	for _, p := range pipelines {
		if err := r.restorePipeline(ctx, p); err != nil {
			return fmt.Errorf("restore %s: %w", p.Definition.Name, err)
		}
	}
	return nil
}

func (r *restorer) restoreTag(ctx context.Context, record stored.BackupRecord) error {
	var present stored.Tag
	seq, err := r.table.Get(ctx, record.Key, stored.TagVersion, &present)
	if err == nil && (seq == 0 || present.Deleted) {
		_, err = r.table.Swap(ctx, record.Key, seq, record.Data)
	}
	return err
}

func (r *restorer) restoreLineage(ctx context.Context, record stored.BackupRecord) error {
	var wanted, present stored.LineageRecord
	seq, err := r.table.Get(ctx, record.Key, stored.LineageVersion, &present)
	if err == nil {
		err = json.Unmarshal(record.Data, &wanted)
	}
	if err != nil {
		return err
	}
	if present != (stored.LineageRecord{Version: present.Version}) {
		if !reflect.DeepEqual(present, wanted) {
			r.done.LineageKept++
		}
		return nil
	}
	if record.Object != "" {
		content, err := r.content(record.Object)
		if err != nil {
			return err
		}
		object, err := r.host.Plugins.Objects.Put(ctx, record.Key+"."+rand.Text(), content)
		if err != nil {
			return err
		}
		wanted.Object = &object
	}
	_, err = r.table.Swap(ctx, record.Key, seq, wanted)
	return err
}
