// Package browser drives headless Chromium, for the console's tests and benchmark.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// Path returns where Chromium is, or "".
func Path() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// A Browser has one tab, and keeps the errors that its pages log.
type Browser struct {
	ctx context.Context

	mu      sync.Mutex
	errors  []string
	excused []string
}

// Start runs Chromium until the test ends.
func Start(t harness.T) *Browser {
	t.Helper()
	if Path() == "" {
		t.Fatalf("this needs chromium on PATH")
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(Path()), chromedp.DisableGPU, chromedp.WindowSize(1440, 900), chromedp.WSURLReadTimeout(harness.Timeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
	})
	ctx, stop := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stop)
	return openTab(t, ctx)
}

// NewTab opens another tab until the test ends. It is visible, and shares the browser's connections.
func (b *Browser) NewTab(t harness.T) Page {
	t.Helper()
	return openTab(t, b.ctx).Page(t)
}

func openTab(t harness.T, parent context.Context) *Browser { //nolint:revive // t comes first, as in the harness
	t.Helper()
	ctx, closeTab := chromedp.NewContext(parent)
	t.Cleanup(closeTab)
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	harness.Must(t, "open a tab in Chromium", err)
	b, messages := &Browser{ctx: ctx}, chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type == chromedp.ConsoleError || m.IsException() {
				b.log(m.Text + " at " + m.URL)
			}
		}
	}()
	return b
}

func (b *Browser) log(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.excused, func(excuse string) bool { return strings.Contains(text, excuse) }) {
		b.errors = append(b.errors, text)
	}
}

// Excuse lets the tab log any number of errors that hold text from now on.
func (b *Browser) Excuse(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.excused = append(b.excused, text)
}

// A Page is the browser's tab in the hands of one test.
type Page struct {
	*Browser
	t harness.T
}

// Page hands the tab to a test, which fails at its end if the page has logged an error that it did not expect.
func (b *Browser) Page(t harness.T) Page {
	p := Page{b, t}
	t.Cleanup(func() {
		if errors := p.take(func(string) bool { return true }); len(errors) > 0 {
			t.Fatalf("the page logged errors:\n%s", strings.Join(errors, "\n"))
		}
	})
	return p
}

func (b *Browser) take(wanted func(string) bool) (taken []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.errors = slices.DeleteFunc(b.errors, func(text string) bool {
		if wanted(text) {
			taken = append(taken, text)
		}
		return wanted(text)
	})
	return taken
}

// ExpectError waits until the page has logged an error that holds text, and excuses it.
func (p Page) ExpectError(text string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if len(p.take(func(logged string) bool { return strings.Contains(logged, text) })) == 0 {
			return fmt.Errorf("the page has logged no error with %q", text)
		}
		return nil
	})
}

func run[T any](p Page, step string, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Timeout)
	defer cancel()
	v, err := chromedp.Run(ctx, action)
	harness.Must(p.t, step, err)
	return v
}

// Do runs steps in the tab.
func (p Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, "drive the browser", chromedp.Steps(steps...))
}

// Open loads a page afresh, also if only its fragment differs from the one that is open.
func (p Page) Open(url string) {
	p.t.Helper()
	p.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](p Page, expression string) T {
	p.t.Helper()
	return run(p, "evaluate "+expression, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Until waits for a JavaScript expression to be true.
func (p Page) Until(condition string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if text := Eval[string](p, "("+condition+`) ? "" : location.href + "\n" + document.body?.innerText`); text != "" {
			return fmt.Errorf("%s is not true at %s", condition, text)
		}
		return nil
	})
}

// All is a JavaScript expression for the elements that match a selector and hold every one of the texts.
func All(selector string, texts ...string) string {
	expression := "[...document.querySelectorAll(" + strconv.Quote(selector) + ")]"
	for _, text := range texts {
		expression += ".filter(e => e.textContent.includes(" + strconv.Quote(text) + "))"
	}
	return expression
}

// See waits until an element that matches a selector is shown, and holds every one of the texts.
func (p Page) See(selector string, texts ...string) {
	p.t.Helper()
	p.Until(All(selector, texts...) + ".some(e => e.checkVisibility())")
}

// clickGuard finds the middle of an element, and swallows the next click unless it lands there.
const clickGuard = `(e => {
	if (!e) return [];
	e.scrollIntoView({block: "center", inline: "center"});
	window.clickLanded = false;
	window.onclickGuard ??= event => {
		if (!window.clickTarget) return;
		window.clickLanded = window.clickTarget.contains(event.target);
		window.clickTarget = null;
		if (!window.clickLanded) { event.preventDefault(); event.stopImmediatePropagation(); }
	};
	addEventListener("click", window.onclickGuard, {capture: true});
	window.clickTarget = e;
	const r = e.getBoundingClientRect();
	return [r.x + r.width / 2, r.y + r.height / 2];
})`

// Click waits as See does, clicks the element with the mouse, and returns where. A live
// page can move the element just before the click, which is then swallowed and made again.
func (p Page) Click(selector string, texts ...string) (x, y float64) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		p.t.Helper()
		p.See(selector, texts...)
		at := Eval[[]float64](p, clickGuard+"("+All(selector, texts...)+".find(e => e.checkVisibility()))")
		if len(at) == 0 {
			return fmt.Errorf("%s has gone", selector)
		}
		x, y = at[0], at[1]
		p.Do(chromedp.MouseClickXY(x, y))
		// A click that reloads the page takes the guard with it, and can make the question fail.
		ctx, cancel := context.WithTimeout(p.ctx, harness.Timeout)
		defer cancel()
		if missed, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("window.clickLanded === false")); err == nil && missed {
			return fmt.Errorf("clicks miss %s", selector)
		}
		return nil
	})
	return x, y
}

// Type sends keys to whatever has the focus.
func (p Page) Type(keys string) {
	p.t.Helper()
	p.Do(chromedp.KeyEvent(keys))
}
