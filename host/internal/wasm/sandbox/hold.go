package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/abi"
)

// A Plugin sends all its hold items to one instance, the holder, which does nothing else. Like any instance, it is dropped
// after a crash or a time without work.
//
// No window may fail because of an item here. A crash only gives a failed reply, and the engine then uses add and finish. Nor
// may an item succeed where those would fail, because a recovery may hold other accumulators than the run before it did. So the
// holder has less memory and less fuel than they do. The engine has it encode an accumulator before that can have grown by half,
// which shows that add and finish can cope with the accumulator until the next time.

// holderMemory returns the holder's memory, given that of the other instances.
func holderMemory(memory int64) int64 { return memory / 3 * 2 }

// holdBudget returns the fuel for a step on an accumulator that was last encoded at that size.
func holdBudget(size int) int64 { return budget(1, size) / 2 }

var errManyHolders = errors.New("too many pipelines of this host hold accumulators")

// hold answers a hold request. If the plugin does not offer hold, every item fails.
func (p *Plugin) hold(request, reply []byte) ([]byte, error) {
	l, err := p.borrow(p.holderPool())
	if err != nil {
		return reply, fmt.Errorf("call plugin: %w", err)
	}
	defer l.end()
	replies := reply
	for len(request) > 0 {
		var item abi.Hold
		frame, rest, _ := abi.Next(request)
		if !item.Decode(frame) {
			return reply, errors.New("call plugin: the request ends inside a frame")
		}
		answer, err := l.holdStep(&item, request[:len(request)-len(rest)])
		if p.ctx.Err() != nil {
			return reply, fmt.Errorf("call plugin: %w", context.Cause(p.ctx))
		}
		if err != nil {
			answer = abi.Reply{Status: abi.StatusFailed, Body: []byte(err.Error())}
		}
		replies, request = answer.Append(replies), rest
	}
	return replies, nil
}

// holdStep answers one item, of which request is the frame. The reply's body lies in the guest's memory.
func (l *borrowed) holdStep(item *abi.Hold, request []byte) (reply abi.Reply, err error) {
	size, known := len(item.Data), item.Step == abi.StepLoad
	if !known && l.instance != nil {
		size, known = l.instance.held[item.Number]
	}
	switch {
	case !known && item.Step == abi.StepDrop:
		return abi.Reply{}, nil
	case !known:
		return abi.Reply{Status: abi.StatusNotHeld}, nil
	case l.instance == nil:
		if err := l.startHolder(); err != nil {
			return reply, err
		}
	}
	in := l.instance
	list, err := in.call(&l.caller, abi.OpHold, in.handles[l.Plugin], request, 1, holdBudget(size))
	if err != nil {
		l.discard()
		return reply, err
	}
	frame, _, _ := abi.Next(list)
	reply.Decode(frame)
	switch {
	case item.Step == abi.StepDrop || reply.Status == abi.StatusFailed || reply.Status == abi.StatusNotHeld:
		delete(in.held, item.Number)
	case item.Step != abi.StepFinish:
		in.held[item.Number] = len(reply.Body)
	}
	return reply, nil
}

func (l *borrowed) startHolder() error {
	if l.module.features&abi.FeatureHold == 0 {
		return fmt.Errorf("the plugin does not offer %s", abi.OpHold)
	}
	if l.pool.memory < l.module.memory {
		return errors.New("limits.memory leaves no room to hold accumulators")
	}
	holders := l.module.runtime.holders
	select {
	case holders <- struct{}{}:
	default:
		return errManyHolders
	}
	if _, err := l.prepare(); err != nil {
		<-holders
		return err
	}
	l.instance.held, l.instance.holders = map[uint64]int{}, holders
	l.instance.output.hidesCrash = true // add or finish reports it, if it is a fault of the plugin
	return nil
}

// holderPool returns the pool of the Plugin's holder, which it makes on the first call.
func (p *Plugin) holderPool() *pool {
	r := p.module.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.holder == nil {
		p.holder = newPool(holderMemory(p.pool.memory), 1)
		if p.ctx.Err() == nil { // otherwise closeHolder may have run already, and borrow refuses the call
			r.pools[p.holder] = struct{}{}
		}
	}
	return p.holder
}

func (p *Plugin) closeHolder() {
	r := p.module.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.holder != nil {
		delete(r.pools, p.holder)
		p.holder.close()
	}
}
