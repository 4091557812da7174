package sandbox

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// fuelSlice is how much fuel a guest uses between two calls to the host. That takes
// well under a millisecond, during which the guest can block Go's collector.
const fuelSlice = 1 << 20

// budget returns the fuel for a request of that many items and bytes.
//
// Several items together never get as much as one gets alone. Otherwise an item
// that is too slow could pass on the fuel of its neighbours, and its fate would
// depend on the batch. A batch that runs out is only split.
func budget(items, size int) int64 {
	fuel := int64(size) * limit.FuelPerByte
	if items == 1 {
		return limit.ItemFuel + fuel
	}
	return min(limit.ItemFuel/32+fuel, limit.ItemFuel/2)
}

// groupBudget returns the fuel for adding several values to one accumulator. For
// the same reason, it is less than any one of them gets alone.
func groupBudget(accumulatorSize int) int64 {
	return limit.ItemFuel/2 + int64(accumulatorSize)*limit.FuelPerByte
}

// refuel is what a metered guest calls when its balance is below zero. Being Go
// code, it is where the goroutine can be preempted.
func refuel(ctx context.Context, stack []uint64) {
	instanceOf(ctx).spend(fuelSlice - int64(stack[0]))
	stack[0] = fuelSlice
}

// spend takes fuel from the running call's budget. It ends the call, by a panic
// that wazero turns into an error, if none is left or the caller has gone.
func (in *instance) spend(fuel int64) {
	in.fuel -= fuel
	if in.fuel < 0 {
		panic(&crash{cause: "ran out of fuel (an endless loop?)", outOfFuel: true})
	}
	if ctx := in.caller.ctx; ctx.Err() != nil {
		panic(context.Cause(ctx))
	}
	// WASI calls count too, since a loop of them seldom comes to a refuel.
	in.sinceYield += fuel
	if in.sinceYield >= fuelSlice && in.caller.cpu != nil {
		in.sinceYield = 0
		if err := in.caller.cpu.Yield(in.caller.ctx); err != nil {
			panic(err)
		}
	}
}
