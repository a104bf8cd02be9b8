package web_test

import (
	"bufio"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/keys"
)

// stores reports whether any file of the data folder holds the text.
func (s *site) stores(text string) (found bool) {
	_ = filepath.WalkDir(s.Dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || strings.Contains(string(data), text)
		return nil
	})
	return found
}

func TestALinkWorksOnceAndItsSessionEverywhere(t *testing.T) {
	s := start(t, "")
	other, link := s.secondCopy(), s.link("maya")
	for range 2 { // As a mail scanner would.
		if r := s.visitor().get(link).is(200, "Sign in as maya"); r.header.Get("Set-Cookie") != "" {
			t.Fatal("a GET signed in")
		}
	}
	var winner atomic.Pointer[visitor]
	var racing sync.WaitGroup
	for _, base := range []string{s.HTTP, other.HTTP, s.HTTP, other.HTTP} {
		racing.Go(func() {
			if v := s.visitor().at(base); v.post(link).status == 200 && winner.Swap(v) != nil {
				t.Error("the link was spent twice")
			}
		})
	}
	racing.Wait()
	maya := winner.Load()
	maya.at(s.HTTP).get(queue).is(200, "maya")
	maya.at(other.HTTP).get(queue).is(200, "maya")

	other.Stop()
	s.Restart()
	maya = maya.at(s.HTTP)
	maya.get(queue).is(200, "maya")
	s.visitor().post(link).is(401, "has been used")

	base := must(url.Parse(s.HTTP))
	cookies := maya.client.Jar.Cookies(base)
	session := cookies[0].Value
	if s.stores(session) || s.stores(strings.TrimPrefix(link, api.LinkPath)) || !s.stores(string(events.Sum([]byte(session)))) {
		t.Error("the log must hold the digests, and neither secret")
	}
	s.call(session, "describe", "").is(401)
	s.visitor().post(api.LinkPath + session).is(401)

	maya.submit("/signout/acme/billing").is(200, "Sign in")
	maya.client.Jar.SetCookies(base, cookies)
	maya.get(queue).is(401)
}

func TestASessionEnds(t *testing.T) {
	s := start(t, "")
	op := s.refund("1")
	maya, unspent := s.as("maya"), s.link("maya")
	token := maya.get(queue).field("form")
	maya.get("/queue/acme/payroll").is(401)

	s.cli("principal revoke maya --as ops")
	maya.get(queue).is(401)
	maya.post(pageOf(op), "form", token, "verb", "approve", "version", "1").is(401, "nothing was recorded")
	s.visitor().post(unspent).is(401)
	if len(s.get(op.ID).Votes) != 0 {
		t.Error("a revoked principal voted")
	}
}

func TestOnlyAFormOfTheSessionActs(t *testing.T) {
	s := start(t, "")
	op, maya := s.refund("1"), s.as("maya")
	page := maya.get(pageOf(op)).is(200)
	if policy := page.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
	vote := encode("form", page.field("form"), "verb", "approve", "version", "1")

	maya.get(pageOf(op)+"?done=approve&"+vote).is(200, "!is recorded")
	maya.post(pageOf(op), "verb", "approve", "version", "1").is(403)
	for _, from := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}} {
		send(t, maya.client, http.MethodPost, s.HTTP+pageOf(op), vote, append(from, "Content-Type", formType)...).is(403, "another site")
	}
	// One person plays every reviewer: a tab left open must not vote as the next one.
	maya.post(s.link("jonas")).is(200, "jonas")
	maya.post(pageOf(op), "form", page.field("form"), "verb", "approve", "version", "1").is(403, "you are now jonas")
	if s.get(op.ID).Revision != op.Revision {
		t.Error("a refused request was stored")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	s := start(t, "")
	long := strings.Repeat("x", 200_000) + "END"
	op := s.propose("refund", "<i>id</i>",
		`{"order":"<b>7</b>","amount":9007199254740993,"rate":10.10,"to":"a\u202eb\u200b","\u0061lias":"</textarea>","long":"`+long+`"}`)
	maya := s.as("maya")
	maya.get(queue).is(200, "&lt;i&gt;id", "!<i>", "!<b>")
	maya.submit(pageOf(op), "verb", "claim", "reason", "<u>mine\u2066</u>").is(200,
		"!<b>", "!<i>", "!<u>", "!\u202e", "!\u200b", "!\u2066", "U+202E</mark>b", "U+200B</mark>", "U+2066</mark>", "holds invisible characters",
		"9007199254740993", "10.10", "alias", long, "&lt;/textarea&gt;", `a\u202eb`)

	draft := maya.get(pageOf(op)).find(`(?s)<textarea id="draft"[^>]*>(.*?)</textarea>`)
	maya.submit(pageOf(op), "verb", "edit", "action", strings.ReplaceAll(strings.Replace(draft, "10.10", "10.20", 1), "\n", "\r\n")).is(200, "edit is saved")
	if got, want := string(s.get(op.ID).Action), strings.NewReplacer("10.10", "10.20", `\u0061`, "a").Replace(string(op.Action)); got != want {
		t.Errorf("the edit changed more than was typed: %.200s", got)
	}
}

func TestActs(t *testing.T) {
	s := start(t, "")
	op, maya, jonas, ops := s.refund("1"), s.as("maya"), s.as("jonas"), s.as("ops")
	page := pageOf(op)
	maya.get(page).is(200, "large-refund", "action.amount &gt; 2000", "0 of 2 approvals")
	ops.get(page).is(200, `!id="approve"`, `!id="edit"`, `id="escalate"`)
	s.as("agent").submit(page, "verb", "approve").is(404, "Review not found")

	maya.submit(page, "verb", "edit", "action", "{\n\"order\": \"1\",\n\"amount\": }", "reason", "typo").is(400, "Line 3", "typo")
	maya.submit(page, "verb", "edit", "action", `{"order":"1","amount":3000,"password":"hunter2"}`).is(400, "!hunter2")
	maya.submit(page, "verb", "edit", "action", `{"order":"1","amount":3000}`).is(200, "<del>", "you edited", `!id="approve"`)
	jonas.submit(page, "verb", "approve", "reason", "looks right").is(409, "maya has since made version 2", "<ins>", "looks right")
	jonas.submit(page, "verb", "edit", "action", `{"order":"stale","amount":5000}`).is(409, "!stale")

	jonas.submit(page, "verb", "view").is(400, "Purpose")
	jonas.submit(page, "verb", "view", "reason", "check the name").is(200, cardholder, "than the one that you were reading")
	jonas.get(page).is(200, "opened the sensitive view", "!"+cardholder)
	jonas.submit(page, "verb", "escalate", "version", "2").is(200, "is escalated")
	jonas.submit(page, "verb", "purge").is(404)
	jonas.submit(page, "verb", "reject", "version", "2", "reason", "no receipt").is(200, "Rejected by jonas", "no receipt")
	ops.get(ledger+"?show=stopped&status=rejected").is(200, op.Handle)
	ops.submit(pageOf(s.refund("2")), "verb", "cancel").is(200, "Canceled by ops")

	done := s.propose("refund", "small", `{"order":"3","amount":5}`)
	must(s.agent.Await(t.Context(), done.ID))
	ops.get(ledger+"?show=done").is(200, "Done, verified", "#compensate")
	undo := "compensate"
	for range 2 {
		undo = ops.submit(pageOf(done), "verb", "compensate").is(200, "undoes the one").find(`data-source="/r/acme/billing/(\w+)"`)
	}
	if undone := must(s.ops.AwaitRef(t.Context(), api.Ref{Handle: undo})); s.target.Count(undone.EffectID) != 1 {
		t.Errorf("the compensation ran %d times", s.target.Count(undone.EffectID))
	}

	missing := maya.get("/r/acme/billing/" + strings.Repeat("0", 32)).is(404).body
	if maya.get(pageOf(done)).is(404).body != missing || maya.get("/r/acme/billing/x").is(404).body != missing {
		t.Error("a forbidden review can be told from a missing one")
	}
}

func TestLedger(t *testing.T) {
	s := start(t, "")
	doubt, damaged, ops := s.unknown("payout/1"), s.refund("1"), s.as("ops")
	ops.get(ledger).is(200, doubt.Handle, "Verify now", "!"+damaged.Handle)
	s.as("maya").get(ledger).is(200, "Every outcome is known")
	ops.submit(pageOf(doubt), "verb", "verify").is(200, "latest answer", "no verifier")
	ops.submit(pageOf(doubt), "verb", "resolve", "reason", "r", "evidence", "statement 7").is(400, "Happened", "statement 7")
	ops.submit(pageOf(doubt), "verb", "resolve", "happened", "false", "reason", "r", "evidence", "e").is(409, "may still take effect")

	s.cli("pause --kind refund --as ops")
	ops.get(ledger).is(200, "Dispatch is paused for refund")

	conn := must(broker.Dialer{URL: s.NATS, Keys: must(keys.Load(keys.Folder(s.Dir), keys.Admin)), Log: slog.Default()}.Connect(keys.Admin))
	defer conn.Close()
	must(conn.Request("countersign.log.acme.billing."+damaged.Handle, []byte("unsigned"), time.Minute))
	ops.get(pageOf(damaged)).is(200, "does not verify", "!4200", `!name="verb"`)
	ops.get(ledger+"?show=stopped&status=quarantined").is(200, damaged.Handle)
}

func TestQueue(t *testing.T) {
	s := start(t, "")
	var ops []api.Operation
	for i := range 27 {
		ops = append(ops, s.refund(fmt.Sprint(i)))
	}
	maya := s.as("maya")
	maya.submit(pageOf(ops[0]), "verb", "approve").is(200, "approval is recorded")
	first := maya.get(queue).is(200, "!"+ops[0].Handle, ops[1].Handle, "!"+ops[26].Handle)
	maya.get(first.find(`rel="next" href="([^"]*)"`)).is(200, ops[26].Handle, "!"+ops[1].Handle, "First page", "!Next page")
	maya.get(queue+"?show=open&tier=high&kind=refund&requester=agent").is(200, ops[0].Handle)
	for _, filter := range []string{"kind=payout", "tier=default", "requester=ops"} {
		maya.get(queue+"?"+filter).is(200, "Nothing matches")
	}
	maya.get(queue+"?cursor=x").is(400, "Cursor")
	maya.submit("/find/acme/billing", "id", ops[3].ID).is(200, `data-source="`+pageOf(ops[3]))
}

func TestAStreamFollowsItsReaderAndEndsWithThem(t *testing.T) {
	s := start(t, "")
	maya := s.as("maya")
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.HTTP+queue, nil))
	request.Header.Set("Accept", "text/event-stream")
	response, err := maya.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	next := func() string {
		for lines.Scan() {
			if mark, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return mark
			}
		}
		return "end"
	}
	before := next()
	s.refund("1")
	if after := next(); after == before || after != maya.get(queue).find(`data-mark="(\w+)"`) {
		t.Errorf("the mark went from %s to %s", before, after)
	}
	s.cli("principal revoke maya --as ops")
	if mark, then := next(), next(); mark != "lost" || then != "end" {
		t.Errorf("after a revocation the stream sent %s, then %s", mark, then)
	}
}
