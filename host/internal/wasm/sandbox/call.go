package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// BrokenError says that a plugin cannot go on: it crashes on nearly every item, its
// replies are too large, or no instance of it can be started. No single item is at
// fault, so the pipeline must stop.
type BrokenError struct {
	Op  abi.Op
	Err error
}

func (e *BrokenError) Error() string { return fmt.Sprintf("%s: %v", e.Op, e.Err) }
func (e *BrokenError) Unwrap() error { return e.Err }

// Call runs op, and appends one well-formed reply frame for each frame of
// request. An item that crashes a fresh instance on its own gets a failed reply.
// After an error, reply is returned as it came. The error is a *BrokenError,
// unless the Plugin is closed or the request is wrong.
//
// Any plugin may be asked for abi.OpHold; see hold.go.
func (p *Plugin) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	if op == abi.OpHold {
		return p.hold(request, reply)
	}
	health := p.healthOf(op)
	if health == nil {
		return reply, fmt.Errorf("call plugin: it does not offer %s", op)
	}
	l, err := p.borrow(p.pool)
	if err != nil {
		return reply, fmt.Errorf("call plugin: %w", err)
	}
	defer l.end()
	b := batch{borrowed: &l, op: op, health: health, reply: reply, most: len(reply) + len(request) + limit.ReplyBytes}
	for len(request) > 0 {
		size, items := take(request, health.batchSize(), limit.CallBytes)
		if items == 0 {
			return reply, errors.New("call plugin: the request ends inside a frame")
		}
		if err := b.run(request[:size], items); p.ctx.Err() != nil {
			return reply, fmt.Errorf("call plugin: %w", context.Cause(p.ctx))
		} else if err != nil {
			return reply, &BrokenError{Op: op, Err: err}
		}
		request = request[size:]
	}
	return b.reply, nil
}

func (p *Plugin) healthOf(op abi.Op) *health {
	if op == abi.OpConfigure || op == abi.OpRelease {
		return nil // only this package configures and releases handles
	}
	for i, o := range operations {
		if o.op == op && o.feature&^p.module.features == 0 {
			return &p.health[i]
		}
	}
	return nil
}

// take measures the first frames of a list, up to both bounds. The first frame
// is taken whatever its size.
func take(list []byte, mostItems, mostBytes int) (size, items int) {
	for items < mostItems {
		frame, _, ok := abi.Next(list[size:])
		if !ok || items > 0 && size+4+len(frame) > mostBytes {
			break
		}
		size += 4 + len(frame)
		items++
	}
	return size, items
}

// batch is one Call under way.
type batch struct {
	*borrowed
	op     abi.Op
	health *health
	reply  []byte
	most   int // bytes of reply
}

// run answers the items of request, in order. When they crash the guest it
// halves them, until one is left that crashes a fresh instance alone.
func (b *batch) run(request []byte, items int) error {
	if group, ok := b.divisible(request, items); ok {
		return b.addInParts(group)
	}
	fuel := budget(items, len(request))
	reply, c, err := b.try(request, items, fuel)
	switch {
	case err != nil:
		return err
	case c == nil:
		b.health.passed(items, fuel-b.instance.fuel < budget(2, len(request))/4)
		return b.answer(reply)
	case items == 1:
		return b.fail(c)
	}
	b.health.shrink(items / 2)
	size, half := take(request, items/2, math.MaxInt)
	if err := b.run(request[:size], half); err != nil {
		return err
	}
	if c.outOfFuel && b.instance != nil {
		b.discard() // a new instance is cheaper than running out of fuel twice
	}
	return b.run(request[size:], items-half)
}

// try sends a request to the guest, and returns its replies or how it crashed.
// A request that cannot be split any further crashes only on a fresh instance.
func (b *batch) try(request []byte, items int, fuel int64) ([]byte, *crash, error) {
	for {
		handle, err := b.prepare()
		if err != nil {
			return nil, nil, err
		}
		fresh := b.fresh
		b.fresh = false
		reply, err := b.instance.call(&b.caller, b.op, handle, request, items, fuel)
		if err == nil {
			return reply, nil, nil
		}
		b.discard()
		c, crashed := errors.AsType[*crash](err)
		if !crashed {
			return nil, nil, err
		}
		b.traps.Add(1)
		if _, divisible := b.divisible(request, items); fresh || items > 1 || divisible {
			return nil, c, nil
		}
	}
}

// answer takes the guest's replies.
func (b *batch) answer(reply []byte) error {
	if len(b.reply)+len(reply) > b.most {
		return fmt.Errorf("the plugin's replies outgrow the request by more than %s", humanize.MemorySize(limit.ReplyBytes))
	}
	b.reply = append(b.reply, reply...)
	return nil
}

// fail answers an item that has crashed a fresh instance alone.
func (b *batch) fail(c *crash) error {
	if b.health.crashed(c) {
		return fmt.Errorf("nearly every item fails; on the last, %w", c)
	}
	b.reply = (&abi.Reply{Status: abi.StatusFailed, Body: []byte(c.Error())}).Append(b.reply)
	return nil
}
