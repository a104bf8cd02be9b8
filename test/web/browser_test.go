package web_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "write pictures of each page to this folder")

// browser is one tab of a real Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser fails the test on any script error or breach of the content policy.
// chromedp turns the sandbox off for root alone, and background networking for everyone.
func openBrowser(t *testing.T, chromium string) *browser {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the browser reports: %s", m)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-read
	})
	b := &browser{t, ctx}
	b.do(chromedp.EmulateViewport(desktop, 800))
	return b
}

const desktop, phone = 1200, 360

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(url string) { b.t.Helper(); b.do(chromedp.Navigate(url)) }

// until waits for an expression to hold in a loaded page, across any navigation that is under way.
func (b *browser) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && !!(`+expression+`)`)); holds {
			return
		}
	}
	text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText`))
	b.t.Fatalf("%s never held; the page says:\n%s", expression, text)
}

// sees waits until an element is shown with the text in it.
func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))`, selector, text))
}

// press works a control by keyboard alone, so whatever the test does needs no mouse.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(e => (e?.focus(), e && document.activeElement == e))(document.querySelector(%q))`, selector))
	b.do(chromedp.KeyEvent(keys))
}

const enter = "\r"

// look checks that the page fits a phone and a desktop, and saves pictures if asked.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{phone, desktop} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.until(fmt.Sprintf(`innerWidth == %d && document.documentElement.scrollWidth <= innerWidth`, width))
		if *screenshots == "" {
			continue
		}
		b.until(`document.activeElement.blur() ?? scrollTo(0, 0) ?? true`)
		for _, scheme := range []string{"dark", "light"} {
			must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			}))
			file := filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme))
			if err := os.WriteFile(file, must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o600); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
