package cluster

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// Guard calls do, and reports whether it returned without a panic. A panic is logged and does not end the process, so code
// that can panic under the host's lock must unlock in a deferred call.
func (h *Host) Guard(task string, do func()) (returned bool) {
	err := fatal.Guard(func() error {
		do()
		return nil
	})
	if err != nil {
		h.Log.Error("a task of the host has failed; please report it", "task", task, "cause", err)
	}
	return err == nil
}

// startLoop runs a loop that lasts as long as the host, and starts it again after a panic.
func (h *Host) startLoop(task string, loop func()) {
	h.loops.Go(func() {
		pauses := retry.NewBackoff(10*time.Millisecond, time.Second)
		for !h.Guard(task, loop) {
			if pauses.Wait(h.ctx) != nil {
				return
			}
		}
	})
}

// startPeriodic calls do as often as the host sends heartbeats, on a goroutine of its own.
func (h *Host) startPeriodic(task string, do func()) {
	h.startLoop(task, func() {
		for retry.Sleep(h.ctx, h.heartbeatInterval()) == nil {
			do()
		}
	})
}

// sleepWithJitter sleeps for about d, or until the host stops. The jitter keeps runs that failed together from restarting
// together.
func (h *Host) sleepWithJitter(d time.Duration) { _ = retry.NewBackoff(d, d).Wait(h.ctx) }
