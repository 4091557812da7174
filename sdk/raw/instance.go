package raw

import (
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/wasmark/wasmark/abi"
)

var errMalformed = errors.New("the request ends inside a frame or a field")

// okHeader is the start of a reply: its length, its status and its body's length.
const okHeader = 4 + 1 + 4

type instance[C any] struct {
	plugin  Plugin[C]
	configs map[uint32]*C
	reply   []byte

	// Items escape through the plugin's functions, so they live here and not on the stack.
	record    abi.Record
	group     abi.Group
	merge     abi.Merge
	window    abi.Window
	migration abi.Migration
}

// step is an operation as a number, which unlike its name is cheap to switch on for each item.
type step uint8

const (
	refuse step = iota
	describe
	configure
	release
	extract
	add
	merge
	finish
	migrate
)

func (in *instance[C]) call(op abi.Op, handle uint32, request []byte) []byte {
	c, p := in.configs[handle], &in.plugin
	step, refusal := in.plan(op, handle)
	dst := in.reply[:0]
	for len(request) > 0 {
		item, rest, ok := abi.Next(request)
		if !ok {
			dst = appendFailure(dst, errMalformed)
			break
		}
		request = rest

		mark := len(dst)
		dst = append(dst, 0, 0, 0, 0, byte(abi.StatusOK), 0, 0, 0, 0)
		out, err := dst, errMalformed
		switch step {
		case extract:
			if in.record.Decode(item) {
				out, err = p.Extract(c, dst, &in.record)
			}
		case add:
			if in.group.Decode(item) {
				out, err = p.Add(c, dst, &in.group)
			}
		case merge:
			if in.merge.Decode(item) {
				out, err = p.Merge(c, dst, &in.merge)
			}
		case finish:
			if in.window.Decode(item) {
				out, err = p.Finish(c, dst, &in.window)
			}
			if len(out) == len(dst) {
				out[mark+4] = byte(abi.StatusNone)
			}
		case migrate:
			if in.migration.Decode(item) {
				out, err = p.Migrate(c, dst, &in.migration)
			}
		case describe:
			out, err = in.describe(dst), nil
		case configure:
			out, err = in.configure(dst, handle, item)
		case release:
			delete(in.configs, handle)
			err = nil
		case refuse:
			err = refusal
		}
		if err != nil {
			dst = appendFailure(dst[:mark], err)
			continue
		}
		dst = out
		header := (*[okHeader]byte)(dst[mark:])
		binary.LittleEndian.PutUint32(header[:], uint32(len(dst)-mark-4))
		binary.LittleEndian.PutUint32(header[5:], uint32(len(dst)-mark-okHeader))
	}
	in.reply = dst
	return dst
}

// plan says what to do with each item of a request, or why they are all refused.
func (in *instance[C]) plan(op abi.Op, handle uint32) (step, error) {
	p := &in.plugin
	var s step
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
	return configured.Append(dst), nil
}

func appendFailure(dst []byte, err error) []byte {
	reply := abi.Reply{Status: abi.StatusFailed, Body: []byte(err.Error())}
	if bad, ok := errors.AsType[*ConfigError](err); ok {
		reply.Pointer = []byte(bad.Pointer)
	}
	return reply.Append(dst)
}
