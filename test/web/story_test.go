package web_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/test/process"
)

func (b *browser) signIn(s *site, name string) {
	b.t.Helper()
	b.open(s.cli("link --as " + name))
	b.press("#enter", enter)
	b.sees("#me", name)
}

func TestAReviewInChromium(t *testing.T) {
	chromium := process.Program(t, "chromium")
	s := startWithProvider(t, "", "")
	b := openBrowser(t, chromium)
	const action = `{"order":"1042","amount":12900,"currency":"EUR","notify":"ada@example.com"}`

	s.provider.QueueUser(person("1", "ana", "Finance team"))
	b.open(s.HTTP)
	b.look("signin")
	b.press("#signin", enter)
	b.sees("#me", "ana-")
	b.sees("#rows", "Nothing is waiting")

	// The queue fills by itself, and keys lead through it.
	s.propose("refund", "refund/order-1017", `{"order":"1017","amount":2450,"to":"invoice\u202efdp.exe","note":"<script>throw 1</script>"}`)
	op := must(s.agent.Propose(t.Context(), api.ProposeRequest{
		Kind: "refund", ID: "refund/order-1042", Action: jsontext.Value(action),
		Grounds: events.Grounds{
			Presentation: jsontext.Value(`"The parcel arrived damaged, and the customer's photos match the carrier's report."`),
			Evidence:     []events.Pin{{ID: "ticket/58213", Version: "4", Digest: events.Sum([]byte("ticket"))}},
		},
	}))
	s.cli("claim " + s.refund("1063").ID + " --as priya")
	b.sees("#rows", "priya is on it")
	b.look("queue")
	b.do(chromedp.KeyEvent("j" + enter))
	b.sees("#action mark", "U+202E")
	b.look("invisible")

	b.open(s.HTTP + pageOf(op))
	b.press("#edit summary", enter)
	b.do(chromedp.SetValue(chromedp.CSS("#draft"), strings.Replace(action, "12900", "9900", 1)))
	b.press("#approve", enter)
	b.sees("#unsaved", "not saved")
	b.look("edit")
	b.press("#edit-reason", "Shipping is not refundable."+enter)
	b.sees("#change ins", "9900")
	b.sees("#standing", "cannot approve an action that you edited")

	// Someone else edits while Maya reads: her page keeps the action that she saw, and her vote on it is refused.
	b.signIn(s.site, "maya")
	b.open(s.HTTP + pageOf(op))
	b.press("#reason", "Matches the ticket.")
	s.cli("claim " + op.ID + " --as jonas")
	b.sees("#standing", "jonas is on it")
	b.until(`!document.querySelector("#claim") && document.activeElement.value == "Matches the ticket."`)
	s.cli("edit " + op.ID + " --version 2 --as priya --action " + strings.Replace(action, "12900", "8400", 1))
	b.sees("#outdated", "newer version")
	b.sees("#action", "9900")
	b.press("#approve", enter)
	b.sees("#refusal", "priya has since made version 3")
	b.sees("#change del", "9900")
	b.look("stale")
	b.press("#approve", enter)
	b.sees("#standing", "1 of 2")

	b.signIn(s.site, "jonas")
	b.open(s.HTTP + pageOf(op))
	b.look("review")
	b.press("#view summary", enter)
	b.press("#purpose", "Check the name"+enter)
	b.sees("#sensitive", cardholder)
	b.press("#approve", enter)
	b.sees("#headline", "Done, verified")
	b.look("done")
	if done := s.get(op.ID); done.Version != 3 || s.target.Count(done.EffectID) != 1 || s.target.Count(op.EffectID) != 0 {
		t.Errorf("version %d ran %d times", done.Version, s.target.Count(done.EffectID))
	}

	doubt := s.unknown("payout/2291")
	b.signIn(s.site, "ops")
	b.sees("#rows", "Outcome unknown")
	b.look("ledger")
	b.press(`#rows a[href$="#resolve"]`, enter)
	b.press("#happened", " ")
	b.look("unknown")
	b.press("#resolve-reason", "It is on the bank statement.")
	b.press("#evidence", "Statement 2291"+enter)
	b.sees("#headline", "Done, attested")
	if after := s.get(doubt.ID); after.Attested != "happened" || after.Verified || s.target.Count(doubt.EffectID) != 1 {
		t.Errorf("after the resolution it is %+v", after.Brief)
	}

	s.cli("principal add other --roles admin --as ops")
	s.cli("principal revoke ops --as other")
	b.sees("h1", "Sign in")
}
