package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/tables"
)

// setDigests gives each of f's tables that is a file the digest of its rows. One without rows must name some that are stored.
func (s *Service) setDigests(ctx context.Context, f *spec.File, rows map[string][]byte) error {
	for i := range f.Tables {
		t := &f.Tables[i]
		var err error
		switch {
		case t.File == "":
		case rows[t.Name] != nil:
			t.Digest = tables.Digest(rows[t.Name])
		case t.Digest == "":
			err = tables.ErrNoFile
		default:
			_, err = s.host.Tables.ReadFile(ctx, f.Name, t.Digest)
		}
		if errors.Is(err, tables.ErrNoFile) {
			return f.Errorf(fmt.Sprint("/tables/", i), "tables: a host reads no file for a caller: "+
				"send %s with the pipeline, as `wasmark apply` does", t.File)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) storeTables(ctx context.Context, pipeline string, rows map[string][]byte) error {
	for _, stored := range rows {
		if err := s.host.Tables.PutFile(ctx, pipeline, stored); err != nil {
			return err
		}
	}
	return nil
}

// removeUnusedTables removes the rows that no revision of a pipeline names. If it fails, the next change tries again.
func (s *Service) removeUnusedTables(ctx context.Context, pipeline string) {
	revisions, err := s.host.Definitions.History(ctx, pipeline)
	var used []string
	for _, d := range revisions {
		for _, t := range d.PipelineOrStub().Tables {
			used = append(used, t.Digest)
		}
	}
	if err == nil || errors.Is(err, definitions.ErrNoPipeline) {
		err = s.host.Tables.RemoveFiles(ctx, pipeline, used)
	}
	if err != nil {
		s.host.Log.Warn("unused tables could not be removed", "pipeline", pipeline, "cause", err)
	}
}
