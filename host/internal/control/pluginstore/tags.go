package pluginstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func tagKey(ref string) string {
	name, version, _ := strings.Cut(ref, "@")
	return stored.TagPrefix + name + "." + output.Token(version)
}

// Plugin is a stored module under one of its names.
type Plugin struct {
	Ref    string    `json:"ref"` // name@version, or the digest if it has no name
	Digest string    `json:"digest"`
	Bytes  int       `json:"bytes"`
	Pushed time.Time `json:"pushed,omitzero"`
}

// ShortDigest is the number of a digest's digits that tables show, and the fewest that a reference may have.
const ShortDigest = 12

var (
	pluginName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	pluginVersion = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.+-]*$`)
	digestRef     = regexp.MustCompile(fmt.Sprintf(`^%s[0-9a-f]{%d,64}$`, digestPrefix, ShortDigest))
)

// IsFile reports whether a plugin.ref is the path of a module.
func IsFile(ref string) bool { return strings.EqualFold(filepath.Ext(ref), ".wasm") }

// IsDigest reports whether a plugin.ref is a digest, or the start of one.
func IsDigest(ref string) bool { return strings.HasPrefix(ref, digestPrefix) }

// IsStored reports whether a plugin.ref names a stored plugin, by name@version or by digest.
func IsStored(ref string) bool {
	return !IsFile(ref) && (IsDigest(ref) || strings.Contains(ref, "@"))
}

// CheckTag returns an error if name@version cannot name a plugin.
func CheckTag(name, version string) error {
	switch {
	case !pluginName.MatchString(name) || len(name) > limit.PluginNameBytes:
		return fmt.Errorf("%q cannot name a plugin; use up to %d of A-Z, a-z, 0-9, - and _, starting with a letter or a digit",
			name, limit.PluginNameBytes)
	case !pluginVersion.MatchString(version) || len(version) > limit.PluginNameBytes || IsFile(version):
		return fmt.Errorf("%q cannot be a version; use up to %d of A-Z, a-z, 0-9 and . + - _, as in 1.2.0", version, limit.PluginNameBytes)
	}
	return nil
}

// Push stores a module under ref, which must have passed [CheckTag]. If ref already names that module, created is false.
func (s Store) Push(ctx context.Context, ref string, wasm []byte) (created bool, err error) {
	digest := Digest(wasm)
	for pauses := store.ConflictBackoff(); ; {
		var t stored.Tag
		revision, err := s.Table.Get(ctx, tagKey(ref), stored.TagVersion, &t)
		if err != nil {
			return false, err
		}
		if revision > 0 && t.Digest != digest {
			return false, refusal.Errorf("%s was pushed as %s, and a version never changes, even after it is deleted: "+
				"give this module a new version", ref, t.Digest)
		}
		if err := s.PutModule(ctx, wasm); err != nil || revision > 0 && !t.Deleted {
			return false, err
		}
		_, err = s.Table.Swap(ctx, tagKey(ref), revision, stored.Tag{
			Version: stored.TagVersion, Ref: ref, Digest: digest, Pushed: time.Now().UTC(),
		})
		if err == nil {
			return true, s.KeepModule(ctx, digest, wasm)
		}
		if !errors.Is(err, jetstream.ErrConflict) {
			return false, store.WriteError("store "+ref, err)
		}
		if err := pauses.Wait(ctx); err != nil {
			return false, err
		}
	}
}

// List returns the stored plugins: by name and oldest first, then the modules that have no name.
func (s Store) List(ctx context.Context) ([]Plugin, error) {
	tags, err := s.tags(ctx)
	if err != nil {
		return nil, err
	}
	modules, err := store.Scan[stored.Module](ctx, s.Table, stored.ModulePrefix+"*", stored.ModuleVersion)
	if err != nil {
		return nil, err
	}
	sizes, named := map[string]int{}, map[string]bool{}
	for _, m := range modules {
		sizes[digestOf(m)] = m.Bytes
	}
	var all []Plugin
	for _, t := range tags {
		all, named[t.Digest] = append(all, Plugin{t.Ref, t.Digest, sizes[t.Digest], t.Pushed}), true
	}
	slices.SortStableFunc(all, func(a, b Plugin) int { return cmp.Compare(NameOf(a.Ref), NameOf(b.Ref)) })
	for _, m := range modules {
		if !named[digestOf(m)] {
			all = append(all, Plugin{digestOf(m), digestOf(m), m.Bytes, m.Stored})
		}
	}
	return all, nil
}

// NameOf returns the name in name@version.
func NameOf(ref string) string {
	name, _, _ := strings.Cut(ref, "@")
	return name
}

func (s Store) tags(ctx context.Context) ([]*stored.Tag, error) {
	tags, err := store.Scan[stored.Tag](ctx, s.Table, stored.TagPrefix+"*.*", stored.TagVersion)
	return slices.DeleteFunc(tags, func(t *stored.Tag) bool { return t.Deleted }), err
}

// Lookup finds name@version, a digest, or the start of one.
func (s Store) Lookup(ctx context.Context, ref string) (Plugin, error) {
	p := Plugin{Ref: ref}
	if name, version, _ := strings.Cut(ref, "@"); CheckTag(name, version) == nil {
		var t stored.Tag
		if _, err := s.Table.Get(ctx, tagKey(ref), stored.TagVersion, &t); err != nil {
			return p, err
		}
		if !t.Deleted {
			p.Digest, p.Pushed = t.Digest, t.Pushed
		}
	} else if digestRef.MatchString(ref) {
		p.Digest = ref
	}
	if p.Digest != "" {
		m, err := s.module(ctx, p.Digest)
		if !errors.Is(err, ErrNoPlugin) {
			p.Bytes, p.Pushed = m.Bytes, cmp.Or(p.Pushed, m.Stored)
			return p, err
		}
	}
	return s.search(ctx, ref)
}

// search finds a plugin by the start of its digest. Otherwise it returns an error that suggests what ref may have meant.
func (s Store) search(ctx context.Context, ref string) (Plugin, error) {
	all, err := s.List(ctx)
	if err != nil {
		return Plugin{}, err
	}
	var refs, versions []string
	var found Plugin
	for _, p := range all {
		if digestRef.MatchString(ref) && strings.HasPrefix(p.Digest, ref) && p.Digest != ref {
			if found.Digest != "" && found.Digest != p.Digest {
				return Plugin{}, refusal.Errorf("several digests start with %s: give more of it", ref)
			}
			found = p
		}
		if !access.Of(ctx).HasPlugin(NameOf(p.Ref)) {
			continue
		}
		refs = append(refs, p.Ref)
		if NameOf(p.Ref) == NameOf(ref) && p.Ref != ref {
			versions = append(versions, p.Ref)
		}
	}
	const shownVersions = 5
	switch meant := spec.Suggest(ref, refs); {
	case found.Digest != "":
		found.Ref = found.Digest
		return found, nil
	case len(versions) > 0:
		return Plugin{}, fmt.Errorf("%w: %s; the registry has %s", ErrNoPlugin, ref,
			strings.Join(versions[max(len(versions)-shownVersions, 0):], ", "))
	case meant != "" && meant != ref:
		return Plugin{}, fmt.Errorf("%w: %s; did you mean %s?", ErrNoPlugin, ref, meant)
	}
	return Plugin{}, fmt.Errorf("%w: %s; `wasmark plugin push` uploads one, and `wasmark plugin list` shows what there is",
		ErrNoPlugin, ref)
}

// Delete removes a plugin that [Store.Lookup] found, unless inUse returns an error. The module's bytes are removed with its
// last name.
func (s Store) Delete(ctx context.Context, p Plugin, inUse func() error) error {
	named := func() error {
		tags, err := s.tags(ctx)
		for _, t := range tags {
			if t.Digest == p.Digest && t.Ref != p.Ref {
				return refusal.Errorf("%s is %s: delete it by that name", p.Digest, t.Ref)
			}
		}
		return err
	}
	if err := inUse(); err != nil {
		return err
	}
	err := named()
	if _, shared := errors.AsType[refusal.Error](err); shared && p.Ref != p.Digest {
		err = nil
	} else if err == nil {
		err = s.removeModule(ctx, p.Digest, func() error { return errors.Join(inUse(), named()) })
	}
	if err != nil || p.Ref == p.Digest {
		return err
	}
	return s.Table.Put(ctx, tagKey(p.Ref), stored.Tag{
		Version: stored.TagVersion, Ref: p.Ref, Digest: p.Digest, Pushed: p.Pushed, Deleted: true,
	})
}
