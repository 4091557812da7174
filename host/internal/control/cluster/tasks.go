package cluster

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// tasks runs the host's goroutines, and keeps a panic in one of them from ending the process.
type tasks struct {
	ctx     context.Context // ends when the host stops
	end     context.CancelCauseFunc
	running sync.WaitGroup
	log     *slog.Logger
}

// newTasks keeps the values of ctx, but outlasts it.
func newTasks(ctx context.Context, log *slog.Logger) *tasks {
	t := &tasks{log: log}
	t.ctx, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	return t
}

// stop ends the tasks, and waits for them.
func (t *tasks) stop(cause error) {
	t.end(cause)
	t.running.Wait()
}

// guard calls do, and reports whether it returned without a panic. A panic is logged and does not end the process, so code
// that can panic under the shared lock must unlock in a deferred call.
func (t *tasks) guard(task string, do func()) (returned bool) {
	err := fatal.Guard(func() error {
		do()
		return nil
	})
	if err != nil {
		t.log.Error("a task of the host has failed; please report it", "task", task, "cause", err)
	}
	return err == nil
}

// startLoop runs a loop that lasts as long as the host, and starts it again after a panic.
func (t *tasks) startLoop(task string, loop func()) {
	t.running.Go(func() {
		pauses := retry.NewBackoff(10*time.Millisecond, time.Second)
		for !t.guard(task, loop) {
			if pauses.Wait(t.ctx) != nil {
				return
			}
		}
	})
}

// startPeriodic calls do at an interval, on a goroutine of its own.
func (t *tasks) startPeriodic(task string, interval time.Duration, do func()) {
	t.startLoop(task, func() {
		for retry.Sleep(t.ctx, interval) == nil {
			do()
		}
	})
}

// sleepWithJitter sleeps for about d, or until the host stops. The jitter keeps runs that failed together from restarting
// together.
func (t *tasks) sleepWithJitter(d time.Duration) { _ = retry.NewBackoff(d, d).Wait(t.ctx) }
