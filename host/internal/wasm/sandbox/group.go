package sandbox

import (
	"math"

	"github.com/wasmark/wasmark/abi"
)

// divisible returns the group of a request that adds several values to one accumulator.
func (b *batch) divisible(request []byte, items int) (group abi.Group, ok bool) {
	if b.op != abi.OpAdd || items != 1 {
		return group, false
	}
	if frame, _, _ := abi.Next(request); !group.Decode(frame) {
		return group, false
	}
	_, values := take(group.Values, 2, math.MaxInt)
	return group, values > 1
}

// addInParts answers one group. How many values have waited for an accumulator
// depends on timing, so their number must not fail its window. When they crash
// the guest it adds half as many at a time, each part to the accumulator that
// the last one gave. The group fails only if one value crashes the guest alone.
//
// The width is not kept for the next group: each part pays for reading and
// writing the whole accumulator, so a width that is too small costs more than a crash.
func (b *batch) addInParts(group abi.Group) error {
	var request, accumulator []byte
	rest, width := group.Values, math.MaxInt
	for {
		size, values := take(rest, width, math.MaxInt)
		group.Values = rest[:size]
		request = group.Append(request[:0])
		fuel := groupBudget(len(group.Accumulator))
		if values <= 1 {
			fuel = budget(1, len(request))
		}
		list, c, err := b.try(request, 1, fuel)
		switch {
		case err != nil:
			return err
		case c != nil && values <= 1:
			return b.fail(c)
		case c != nil:
			width = values / 2
			continue
		}
		var reply abi.Reply
		frame, _, _ := abi.Next(list)
		reply.Decode(frame)
		sinceYield := fuel - b.instance.fuel
		if sinceYield < groupBudget(len(group.Accumulator))/2 {
			width = 2 * values
		}
		rest = rest[size:]
		if _, _, more := abi.Next(rest); !more || reply.Status != abi.StatusOK {
			b.health.passed(1, sinceYield < budget(2, len(request))/4)
			return b.answer(list)
		}
		accumulator = append(accumulator[:0], reply.Body...)
		group.Accumulator = accumulator
	}
}
