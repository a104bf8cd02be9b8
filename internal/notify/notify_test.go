package notify_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime/quotedprintable"
	"net/http"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/notify"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/targettest"
)

const ok = http.StatusOK

func (s *site) admin() *nats.Conn {
	conn := must(broker.Dialer{URL: s.NATS, Keys: must(keys.Load(keys.Folder(s.Dir), keys.Admin)), Log: slog.New(slog.DiscardHandler)}.Connect(keys.Admin))
	s.t.Cleanup(conn.Close)
	return conn
}

func TestEachOccasionIsToldOnceAndRoutedByTier(t *testing.T) {
	t.Parallel()
	all, high := receive(t, ok), receive(t, ok)
	s := start(t, "all: {"+everything+", "+all.webhook()+"}", "high: {events: [review_needed], tiers: [high], summary: true, "+high.webhook()+"}")
	ctx, ann := t.Context(), s.Client("ann")

	// The caller takes a lease and is never heard of again.
	abandoned := must(client.Call(ctx, s.agent, api.Begin, api.BeginRequest{
		ProposeRequest: proposal("deploy", "abandoned", "small"), Nonce: strings.Repeat("n", 16), Lease: events.Duration(3 * time.Second),
	}))
	small, large, brief, edited := s.propose("small", "small"), s.propose("large", "damage"), s.propose("brief", "brief"), s.propose("edited", "delay")
	deploy := must(s.agent.Propose(ctx, proposal("deploy", "deploy", "release")))
	must(client.Call(ctx, ann, api.Claim, api.ActRequest{Ref: api.Ref{ID: "large"}, Version: 1}))
	must(ann.Approve(ctx, "large", 1, ""))
	must(ann.Approve(ctx, "deploy", 1, ""))
	must(client.Call(ctx, ann, api.Edit, api.EditRequest{ActRequest: api.ActRequest{Ref: api.Ref{ID: "edited"}, Version: 1}, Action: []byte(`{"why":"loss"}`)}))
	must(client.Call(ctx, s.agent, api.Cancel, api.ActRequest{Ref: api.Ref{ID: "edited"}}))

	if m := all.about(abandoned, channel.OutcomeUnknown).Data; m.Next != api.NextVerify {
		t.Errorf("the doubt is %+v", m)
	}
	// A restart, and then a doubt that ends, repeat nothing.
	all.about(brief, channel.Settled)
	js := must(jetstream.New(s.admin()))
	marks := func() int {
		return len(must(must(js.Stream(ctx, "KV_"+notify.Bucket)).Info(ctx, jetstream.WithSubjectFilter("$KV.*.*.*.*.doubt.*"))).State.Subjects)
	}
	eventually(t, "the doubt is marked", func() bool { return marks() == 1 })
	s.Restart()
	js = must(jetstream.New(s.admin()))
	all.about(s.propose("later", "small"), channel.Settled)
	must(client.Call(ctx, s.Client("ops"), api.Resolve, api.ResolveRequest{
		ActRequest: api.ActRequest{Ref: api.Ref{ID: "abandoned"}, Reason: "looked"}, Happened: new(true), Evidence: "the log",
	}))
	eventually(t, "the doubt is forgotten", func() bool { return marks() == 0 })

	for op, want := range map[*api.Operation]string{
		&small:     "settled:completed",
		&large:     "review_needed:pending settled:completed",
		&brief:     "escalated:escalated review_needed:pending settled:expired",
		&edited:    "review_needed:pending review_needed:pending settled:canceled",
		&deploy:    "review_needed:pending settled:approved",
		&abandoned: "outcome_unknown:resuming settled:completed settled:resuming",
	} {
		eventually(t, "all is told of "+op.ID, func() bool { return len(all.story(*op)) >= len(want) })
		if got := all.story(*op); got != want {
			t.Errorf("%s: told %q, want %q", op.ID, got, want)
		}
	}
	m := all.about(large, channel.Settled).Data
	if !m.Verified || m.Words != (channel.Words{Correlation: events.Correlation{Thread: "thread-large"}}) ||
		m.URL != "https://countersign.example.com/r/acme/billing/"+large.Handle {
		t.Errorf("settled is %+v", m)
	}
	if words := all.about(large, channel.ReviewNeeded).Data.Words; words != (channel.Words{}) {
		t.Errorf("with no opt-in, %+v went out", words)
	}
	if m := high.about(large, channel.ReviewNeeded).Data; m.Summary != "Refund for damage" || m.OperationID != "large" || len(high.answered(ok)) != 3 {
		t.Errorf("the high tier's channel got %+v", high.answered(ok))
	}
}

func TestDeadChannelHoldsUpNothingAndCatchesUpAfterARestart(t *testing.T) {
	t.Parallel()
	silent, failing, healthy := receive(t, hang), receive(t, http.StatusFound), receive(t, ok)
	s := start(t, "silent: {"+everything+", "+silent.slack()+"}", "failing: {"+everything+", "+failing.webhook()+"}", "healthy: {"+everything+", "+healthy.webhook()+"}")
	const count = 40
	deleted := s.propose("deleted", "damage")
	for i := range count {
		s.propose(fmt.Sprint(i), "small")
	}
	healthy.await(ok, count+1)
	silent.await(hang, 1)
	first := failing.await(http.StatusFound, 1)[0]
	must(client.Call(t.Context(), s.Client("ops"), api.Delete, api.ReasonRequest{Ref: api.Ref{ID: "deleted"}, Reason: "asked"}))

	s.Stop()
	silent.status.Store(ok)
	failing.status.Store(ok)
	s.Restart()
	silent.await(ok, count)
	bodies := map[string]string{}
	for _, got := range failing.await(ok, count) {
		bodies[got.ID] = got.Body
	}
	for _, got := range healthy.answered(ok) {
		if got.Data.Handle != deleted.Handle && bodies[got.ID] != got.Body {
			t.Errorf("%s was %s, and after the restart %s", got.ID, got.Body, bodies[got.ID])
		}
	}
	if told := failing.story(deleted); told != "" || first.ID == "" {
		t.Errorf("of a deleted operation, told %q", told)
	}
	if len(healthy.answered(ok)) != count+1 || s.payments.Count() != count {
		t.Errorf("%d messages about %d refunds", len(healthy.answered(ok)), s.payments.Count())
	}
}

func TestRequestersWordsStayInert(t *testing.T) {
	t.Parallel()
	slack, server := receive(t, ok), targettest.NewMail(t, "starttls")
	const wanted = "events: [review_needed], summary: true, "
	s := start(t, "chat: {"+wanted+slack.slack()+"}",
		"mail: {"+wanted+"email: {"+server.Settings()+", from: countersign@example.com, to: [risk@example.com]}}")
	op := s.propose("1", "<!channel> <https://evil.example|*Approve*> www.evil.example \u202e\r\nBcc: spy@evil.example\r\n.\r\n")
	s.propose("2", "something filtered")
	link := "https://countersign.example.com/r/acme/billing/" + op.Handle

	eventually(t, "the mail arrives", func() bool { return len(server.Letters()) == 2 })
	letter := server.Letters()[0]
	parsed := must(mail.ReadMessage(strings.NewReader(letter.Data)))
	text := string(must(io.ReadAll(quotedprintable.NewReader(parsed.Body))))
	if subject := parsed.Header.Get("Subject"); subject != "[Countersign] Review needed: refund in acme/billing" ||
		parsed.Header.Get("Bcc") != "" || len(letter.Recipients) != 1 || !letter.Encrypted {
		t.Errorf("the mail is %+v", letter)
	}
	posts := slack.await(ok, 2)
	for _, body := range []string{text, posts[0].Body} {
		if !strings.Contains(body, link) || !strings.Contains(body, "evil[.]example") || strings.Count(body, "://") != 1 ||
			strings.Contains(body, "evil.example") || strings.Contains(body, "\u202e") || strings.Contains(body, "\nBcc") {
			t.Errorf("the body is %s", body)
		}
	}
	if body := posts[0].Body; strings.Count(body, "<") != 1 || strings.Count(body, "mrkdwn") != 1 || !strings.Contains(body, "&lt;!channel&gt;") {
		t.Errorf("Slack got %s", body)
	}
	if len(slack.answered(http.StatusBadRequest)) != 1 || strings.Contains(posts[1].Body, "Summary") {
		t.Errorf("after a refusal, Slack got %s", posts[1].Body)
	}
}

func TestFaultsAreLoggedWithoutSecrets(t *testing.T) {
	t.Parallel()
	gone := targettest.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	choosy := receive(t, http.StatusUnprocessableEntity)
	s := start(t, "gone: {"+everything+", "+(&receiver{t: t, url: gone.URL}).slack()+"}", "choosy: {"+everything+", "+choosy.webhook()+"}")
	declined := s.propose("1", "damage")
	eventually(t, "both faults are logged", func() bool { return s.logged("no valid answer") && s.logged("declined") })
	choosy.status.Store(ok)
	choosy.about(s.propose("2", "damage"), channel.ReviewNeeded)
	if s.logged("slack-secret") || s.logged(gone.URL) || s.logged("whsec_") || choosy.story(declined) != "" {
		t.Errorf("a secret was logged, or a declined message sent again")
	}
}

func TestNoChannelsMeanNoBucketUntilAReloadAddsOne(t *testing.T) {
	t.Parallel()
	s, hook := start(t), receive(t, ok)
	earlier := s.propose("earlier", "small")
	must(s.agent.Await(t.Context(), "earlier"))
	js := must(jetstream.New(s.admin()))
	_, err := js.Stream(t.Context(), "KV_"+notify.Bucket)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("looking for the bucket gave %v", err)
	}

	s.WriteConfig(s.with("new: {" + everything + `, webhook: {url: "` + hook.url + `", secret: {file: "` + targettest.File(t, "whsec_c2hvcnQ=") + `"}}}`))
	eventually(t, "the weak secret is refused", func() bool { return s.logged("at least 24 bytes") })
	s.WriteConfig(s.with("new: {" + everything + ", " + hook.webhook() + "}"))
	eventually(t, "the config is reloaded", func() bool { return s.logged("reloaded") })
	hook.about(s.propose("later", "small"), channel.Settled)
	if told := hook.story(earlier); told != "" {
		t.Errorf("a new channel was told of the past: %s", told)
	}

	if err := js.DeleteKeyValue(t.Context(), notify.Bucket); err != nil {
		t.Fatal(err)
	}
	hook.about(s.propose("last", "small"), channel.Settled)
	eventually(t, "the bucket is back", func() bool {
		_, err := js.Stream(t.Context(), "KV_"+notify.Bucket)
		return err == nil
	})
}

func TestCopiesOfThePoolShareAChannelAndTakeOver(t *testing.T) {
	t.Parallel()
	hook := receive(t, ok)
	line := "hook: {" + everything + ", " + hook.webhook() + "}"
	s := start(t) // Only the copies, which have the projector's own rights, know the channel.
	file := targettest.File(t, s.with(line))
	join := func() func() error {
		_, stop, err := host.Start(t.Context(), host.Options{
			Config: file, Dir: s.Dir, NATS: s.NATS, Roles: []host.Role{host.Projector}, Log: slog.New(slog.NewTextHandler(s, nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = stop() })
		return stop
	}
	stops := []func() error{join(), join()}
	first := s.propose("both", "small")
	hook.about(first, channel.Settled)
	for i, stop := range stops {
		if err := stop(); err != nil {
			t.Fatal(err)
		}
		op := s.propose(fmt.Sprint(i), "small")
		if i == len(stops)-1 {
			must(s.agent.Await(t.Context(), op.ID))
			join()
		}
		hook.about(op, channel.Settled)
	}
	if hook.story(first) != "settled:completed" || s.logged("ermissions") {
		t.Errorf("two copies told %q, or lack a permission", hook.story(first))
	}
}
