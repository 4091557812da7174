package backup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// This file checks that everything in a backup can be restored.

func checkVersion(what string, version, newest int) error {
	switch {
	case version > newest:
		return fmt.Errorf("%s has format version %d, and this release reads up to %d: restore it with a newer release", what, version, newest)
	case version < 1:
		return damaged("%s has no version", what)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the backup is damaged: "+format, args...)
}

// A key becomes a part of a subject.
var recordKey = regexp.MustCompile(`^([a-z]+\.)[^\s.*>]+\.[^\s.*>]+$`)

func (a *Archive) check() error {
	if err := checkVersion("the backup", a.Index.Version, stored.BackupVersion); err != nil {
		return err
	}
	contents := slices.Clone(a.Index.Modules)
	for _, r := range a.Index.Tags {
		if err := checkRecord(r, stored.TagPrefix, stored.TagVersion, &stored.Tag{}); err != nil {
			return err
		}
	}
	for _, r := range a.Index.Lineage {
		if err := checkRecord(r, stored.LineagePrefix, stored.LineageVersion, &stored.LineageRecord{}); err != nil {
			return err
		}
		if r.Object != "" {
			contents = append(contents, r.Object)
		}
	}
	for i := range a.Index.Pipelines {
		if err := a.checkPipeline(&a.Index.Pipelines[i]); err != nil {
			return err
		}
		contents = append(contents, a.Index.Pipelines[i].Tables...)
	}
	slices.Sort(contents)
	for _, digest := range slices.Compact(contents) {
		if _, err := a.content(digest); err != nil {
			return err
		}
	}
	return nil
}

func checkRecord(r stored.BackupRecord, prefix string, newest int, document any) error {
	var head struct{ Version int }
	if match := recordKey.FindStringSubmatch(r.Key); match == nil || match[1] != prefix || json.Unmarshal(r.Data, &head) != nil {
		return damaged("%.200q is not a record", r.Key)
	}
	if err := checkVersion(r.Key, head.Version, newest); err != nil {
		return err
	}
	if err := json.Unmarshal(r.Data, document); err != nil {
		return damaged("%s: %w", r.Key, err)
	}
	return nil
}

func (a *Archive) checkPipeline(p *stored.BackupPipeline) error {
	d := p.Definition
	if d == nil || !spec.IsName(d.Name) {
		return damaged("a pipeline has no name")
	}
	for _, revision := range append([]*stored.Definition{d}, p.History...) {
		if revision == nil || revision.Name != d.Name {
			return damaged("the history of %s is not its own", d.Name)
		}
		if err := checkVersion("pipeline "+d.Name, revision.Version, stored.DefinitionVersion); err != nil {
			return err
		}
	}
	if d.Exists() {
		if _, err := d.Pipeline(); err != nil {
			return fmt.Errorf("pipeline %s: %w; restore it with the release that applied it", d.Name, err)
		}
		if !slices.Contains(a.Index.Modules, d.Plugin) {
			return damaged("it lacks the plugin of %s", d.Name)
		}
	}
	if p.Recompute != nil {
		if err := checkVersion("the recompute of "+d.Name, p.Recompute.Version, stored.RecomputeVersion); err != nil {
			return err
		}
	}
	for i := range p.States {
		if name, _ := stored.SplitKey(p.States[i].Key); name != d.Name {
			return damaged("a state of %s is not its own", d.Name)
		}
		if err := a.checkState(&p.States[i]); err != nil {
			return fmt.Errorf("%s: %w", p.States[i].Key, err)
		}
	}
	return nil
}

func (a *Archive) checkState(s *stored.BackupState) error {
	marker := cmp.Or(s.Marker, &stored.Marker{Version: stored.MarkerVersion})
	err := cmp.Or(checkVersion("its state", s.State.Version, stored.StateVersion),
		checkVersion("its marker", marker.Version, stored.MarkerVersion))
	if err != nil || len(s.State.Checkpoints) == 0 {
		return err
	}
	manifest, err := a.content(s.Manifest)
	if err != nil {
		return err
	}
	c, err := stored.DecodeCheckpoint(manifest)
	if err != nil {
		return err
	}
	for i := range c.Segments {
		if _, err := a.blocks(s, &c.Segments[i]); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) blocks(s *stored.BackupState, segment *stored.Segment) (blocks [][]byte, err error) {
	digests := s.Segments[segment.Name]
	if len(digests) != len(segment.Blocks) {
		return nil, damaged("it lacks a part of the checkpoint")
	}
	blocks = make([][]byte, len(digests))
	for i := 0; err == nil && i < len(digests); i++ {
		blocks[i], err = a.content(digests[i])
	}
	return blocks, err
}
