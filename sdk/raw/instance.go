package raw

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/abi"
)

var errMalformed = errors.New("the request ends inside a frame or a field")

var le = binary.LittleEndian

// okHeader is the size of what precedes a reply's body: its length, its status and its body's length.
const okHeader = 4 + 1 + 4

type instance[C any] struct {
	plugin  Plugin[C]
	configs map[uint32]*C
	held    map[uint32]heldByNumber // by handle
	reply   []byte

	// Passing an item to the plugin's functions moves it to the heap, so one of each is allocated once, here.
	record    abi.Record
	group     abi.Group
	merge     abi.Merge
	window    abi.Window
	migration abi.Migration
}

// action is what to do with each item of a request. It is a number, because that is faster to switch on than the name.
type action uint8

const (
	refuse action = iota
	describe
	configure
	release
	extract
	add
	merge
	finish
	migrate
	diff
	hold
)

func (in *instance[C]) call(op abi.Op, handle uint32, request []byte) []byte {
	c, p := in.configs[handle], &in.plugin
	action, refusal := in.plan(op, handle)
	dst := in.reply[:0]
	for i := 0; i < len(request); {
		start := i + 4
		if start > len(request) || uint64(le.Uint32(request[i:start])) > uint64(len(request)-start) {
			dst = appendFailure(dst, errMalformed)
			break
		}
		i = start + int(le.Uint32(request[i:start]))
		item, mark := request[start:i], len(dst)
		if cap(dst)-mark < okHeader {
			dst = slices.Grow(dst, okHeader)
		}
		dst = dst[:mark+okHeader]

		var out []byte
		var err error
		decoded, status := true, abi.StatusOK
		switch action {
		case extract:
			decoded = in.record.Decode(item)
			if decoded {
				out, err = p.Extract(c, dst, &in.record)
			}
		case add:
			decoded = in.group.Decode(item)
			if decoded {
				out, err = p.Add(c, dst, &in.group)
			}
		case merge:
			decoded = in.merge.Decode(item)
			if decoded {
				out, err = p.Merge(c, dst, &in.merge)
			}
		case finish:
			decoded = in.window.Decode(item)
			if decoded {
				out, err = p.Finish(c, dst, &in.window)
			}
			if len(out) == len(dst) {
				status = abi.StatusNone
			}
		case migrate:
			decoded = in.migration.Decode(item)
			if decoded {
				out, err = p.Migrate(c, dst, &in.migration)
			}
		case diff:
			decoded = in.migration.Decode(item)
			if decoded {
				out, err = p.Diff(c, dst, &in.migration)
			}
		case hold:
			out, status, err = in.hold(dst, handle, item)
		case describe:
			out, err = in.describe(dst), nil
		case configure:
			out, err = in.configure(dst, handle, item)
		case release:
			delete(in.configs, handle)
			delete(in.held, handle)
			out, err = dst, nil
		case refuse:
			err = refusal
		}
		if err != nil || !decoded {
			dst = appendFailure(dst[:mark], cmp.Or(err, errMalformed))
			continue
		}
		dst = out
		header, size := (*[okHeader]byte)(dst[mark:mark+okHeader]), uint64(len(dst)-mark-okHeader)
		le.PutUint64(header[:], size+okHeader-4|uint64(status)<<32)
		le.PutUint32(header[5:], uint32(size))
	}
	// An item would keep the request's buffer alive after a larger one has replaced it.
	*in = instance[C]{plugin: in.plugin, configs: in.configs, held: in.held, reply: dst}
	return dst
}

// plan says what to do with each item of a request, or why they are all refused.
func (in *instance[C]) plan(op abi.Op, handle uint32) (action, error) {
	p := &in.plugin
	var s action
	var offered bool
	switch op {
	case abi.OpDescribe:
		return describe, nil
	case abi.OpConfigure:
		return configure, nil
	case abi.OpRelease:
		return release, nil
	case abi.OpExtract:
		s, offered = extract, p.Extract != nil
	case abi.OpAdd:
		s, offered = add, p.Add != nil
	case abi.OpMerge:
		s, offered = merge, p.Merge != nil
	case abi.OpFinish:
		s, offered = finish, p.Finish != nil
	case abi.OpMigrate:
		s, offered = migrate, p.Migrate != nil
	case abi.OpDiff:
		s, offered = diff, p.Diff != nil
	case abi.OpHold:
		s, offered = hold, p.Hold != nil
	}
	if !offered {
		return refuse, errors.New("plugin " + p.Name + " does not offer " + string(op))
	}
	if _, ok := in.configs[handle]; !ok {
		return refuse, errors.New("handle " + strconv.FormatUint(uint64(handle), 10) + " is not configured")
	}
	return s, nil
}

func (in *instance[C]) describe(dst []byte) []byte {
	d := abi.Description{Version: abi.Version, Name: []byte(in.plugin.Name)}
	if in.plugin.Merge != nil {
		d.Features |= abi.FeatureMerge
	}
	if in.plugin.Migrate != nil {
		d.Features |= abi.FeatureMigrate
	}
	if in.plugin.Diff != nil {
		d.Features |= abi.FeatureDiff
	}
	if in.plugin.Hold != nil {
		d.Features |= abi.FeatureHold
	}
	return d.Append(dst)
}

func (in *instance[C]) configure(dst []byte, handle uint32, item []byte) ([]byte, error) {
	var config abi.Config
	if !config.Decode(item) {
		return nil, errMalformed
	}
	c, configured, err := in.plugin.Configure(&config)
	if err != nil {
		return nil, err
	}
	in.configs[handle] = c
	delete(in.held, handle)
	return configured.Append(dst), nil
}

func appendFailure(dst []byte, err error) []byte {
	if missing, ok := err.(*missingRowsError); ok { //nolint:errorlint // it is never wrapped, and this runs for every record with a lookup
		return (&abi.Reply{Status: abi.StatusNeedsRows, Body: missing.list}).Append(dst)
	}
	reply := abi.Reply{Status: abi.StatusFailed, Body: []byte(err.Error())}
	if bad, ok := errors.AsType[*ConfigError](err); ok {
		reply.Pointer = []byte(bad.Pointer)
	}
	if placed, ok := errors.AsType[*PositionError](err); ok {
		reply.Position = uint32(placed.Position)
	}
	return reply.Append(dst)
}
