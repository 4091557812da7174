package cli

import (
	"fmt"
	"io"
	"sync"
)

// progressLine is the last line of a terminal, which is written over. It must be cleared before anything else is written.
type progressLine struct {
	out      io.Writer
	terminal bool

	mu    sync.Mutex
	width int // 0 if nothing is showing
}

func newProgressLine(out io.Writer) *progressLine {
	return &progressLine{out: out, terminal: isTerminal(out)}
}

// show does nothing unless the output is a terminal.
func (p *progressLine) show(line string) {
	if !p.terminal {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, "\r%-*s", p.width, line)
	p.width = max(p.width, len(line))
}

func (p *progressLine) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
		p.width = 0
	}
}
