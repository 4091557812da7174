package cluster

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/tables"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// historyKeeper removes from the histories of buckets what no pipeline can need any more.
type historyKeeper struct {
	definitions func() []*stored.Definition
	tables      *tables.Store
	states      checkpoint.Store
	log         *slog.Logger
	// margin leaves the rows for a pipeline that is being applied, and that this host does not know of yet.
	margin time.Duration
}

// unneeded is the time from which nobody needs a bucket's rows.
const unneeded = math.MaxInt64

func (k *historyKeeper) trim(ctx context.Context) {
	for _, bucket := range k.tables.KnownBuckets() {
		from, err := k.neededFrom(ctx, bucket)
		if err == nil && from == unneeded {
			err = k.tables.DeleteHistory(ctx, bucket)
		} else if err == nil {
			err = k.tables.Forget(ctx, bucket, from-int64(k.margin))
		}
		if err != nil && ctx.Err() == nil {
			k.log.Warn("old rows of a bucket could not be removed", "bucket", bucket, "cause", err)
		}
	}
}

// neededFrom returns the earliest time at which a record of any pipeline may yet see a bucket.
func (k *historyKeeper) neededFrom(ctx context.Context, bucket string) (from int64, err error) {
	from = unneeded
	for _, d := range k.definitions() {
		since, used := d.BucketsSince[bucket]
		if !used {
			continue
		}
		listed := slices.Contains(d.PipelineOrStub().Buckets(), bucket)
		for _, key := range d.AllKeys() {
			state, _, err := k.states.Read(ctx, key)
			if err != nil {
				return 0, err
			}
			switch begun := state.Generation == d.Generation && len(state.Checkpoints) > 0; {
			case !begun && (!listed || !slices.Contains(d.Keys(), key)):
			case !begun:
				from = min(from, since)
			case !listed && state.Revision >= d.Revision, state.Checkpoints[0].Position.Ended():
			default:
				from = min(from, max(since, state.Checkpoints[len(state.Checkpoints)-1].Position.Clock))
			}
		}
	}
	return from, nil
}
