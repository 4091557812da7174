// Package hostmemory keeps a host's process below --max-memory. It sets Go's memory limit, and divides the memory that is
// left for state among the runs, which spill what exceeds their share.
package hostmemory

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// minShare is the state that a run may always keep in memory. Spilling less would free little more than it takes.
const minShare = 256 << 10

// Budget gives all runs the same limit on their state in memory, so that the largest spill first. It does no work for a run
// whose state is below minShare. The zero value sets no limit, and it is safe for concurrent use.
type Budget struct {
	share   atomic.Int64 // 0 until the first Divide
	ceiling atomic.Int64 // 0 unless Limit has set it

	mu    sync.Mutex
	large map[*Account]struct{}
}

// Account is one run's entry in a Budget. It is for one goroutine at a time.
type Account struct {
	budget  *Budget
	bytes   atomic.Int64
	exceeds chan struct{} // nil until the account is among the large ones
}

// Open returns an Account, which the caller must close.
func (b *Budget) Open() *Account { return &Account{budget: b} }

// Share returns how much state the run may keep in memory now.
func (a *Account) Share() int64 { return cmp.Or(a.budget.share.Load(), math.MaxInt64) }

// Ceiling returns the state in memory past which the run has to stop, because it alone would take the host past its maximum.
// It is above any share, so only state that cannot spill reaches it.
func (a *Account) Ceiling() int64 { return cmp.Or(a.budget.ceiling.Load(), math.MaxInt64) }

// Report records how much state the run has in memory.
func (a *Account) Report(bytes int64) {
	a.bytes.Store(bytes)
	if a.exceeds != nil || bytes <= minShare {
		return
	}
	a.exceeds = make(chan struct{}, 1)
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.large == nil {
		b.large = map[*Account]struct{}{}
	}
	b.large[a] = struct{}{}
}

// Exceeded returns a channel that wakes an idle run when its share has fallen below what it has reported. Call it again after
// each Report.
func (a *Account) Exceeded() <-chan struct{} { return a.exceeds }

// Close removes the account from its budget.
func (a *Account) Close() {
	if a.exceeds == nil {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	delete(a.budget.large, a)
}

// sizes returns what the large runs have in memory.
func (b *Budget) sizes() []int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	sizes := make([]int64, 0, len(b.large))
	for a := range b.large {
		sizes = append(sizes, a.bytes.Load())
	}
	return sizes
}

// Divide sets the share so that the large runs together keep to a total.
func (b *Budget) Divide(total int64) {
	share := shareOf(total, b.sizes())
	b.share.Store(share)
	b.mu.Lock()
	defer b.mu.Unlock()
	for a := range b.large {
		if a.bytes.Load() > share {
			wakeup.Send(a.exceeds)
		}
	}
}

// shareOf returns the greatest limit at which the sizes add up to the total. If they are below it, the largest may take the rest.
func shareOf(total int64, sizes []int64) int64 {
	slices.Sort(sizes)
	for len(sizes) > 1 && sizes[0] <= total/int64(len(sizes)) {
		total, sizes = total-sizes[0], sizes[1:]
	}
	return max(total/int64(max(len(sizes), 1)), minShare)
}
