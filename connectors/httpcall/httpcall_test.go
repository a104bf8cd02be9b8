package httpcall_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/verifiers/httpcheck"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Rig {
		refunds := targettest.NewRefunds(t)
		config := targettest.Parse(t, refunds.Config())
		connector, err := httpcall.New(*config.HTTP, &secret.Reader{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(connector.Close)
		verifier, err := httpcheck.New(*config.Verify.HTTP, &secret.Reader{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(verifier.Close)
		return conformance.Rig{
			Connector: connector, Verifier: verifier, Inject: refunds.Inject, Count: refunds.Count,
			Action: []byte(`{"amount":4200}`), OtherAction: []byte(`{"amount":4201}`),
		}
	})
}

func TestABrokenReusedConnectionIsNeverResent(t *testing.T) {
	for _, settings := range []string{"method: POST", "method: DELETE", "method: GET", "form: {}"} {
		t.Run(settings, func(t *testing.T) {
			refunds := targettest.NewRefunds(t)
			target := targettest.Build(t, fmt.Sprintf(`http: {url: "%s/refunds", %s}`, refunds.Server.URL, settings))
			target.Call(t.Context(), targettest.Effect(`{}`))
			refunds.Inject(conformance.LoseAnswer)
			effect := targettest.Effect(`{}`)
			r := target.Call(t.Context(), effect)
			if r.Outcome != events.UnknownOutcome || refunds.Count(effect.EffectID) != 1 || !refunds.Reused() {
				t.Errorf("got %+v, %d effects, reused %t", r, refunds.Count(effect.EffectID), refunds.Reused())
			}
		})
	}
}

func TestTLS(t *testing.T) {
	var requests, http2 atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if req.ProtoMajor == 2 {
			http2.Add(1)
		}
		if requests.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	untrusting := targettest.Build(t, fmt.Sprintf(`http: {url: %q}`, server.URL))
	if r := untrusting.Call(t.Context(), targettest.Effect(`{}`)); r.Outcome != events.FailedBeforeSend {
		t.Errorf("with an unknown authority, got %+v", r)
	}
	target := targettest.Build(t, fmt.Sprintf(`http: {url: %q, tls: {ca: %q}}`, server.URL, targettest.Authority(t, server)))
	for _, want := range []events.OutcomeKind{events.Succeeded, events.UnknownOutcome} {
		if r := target.Call(t.Context(), targettest.Effect(`{}`)); r.Outcome != want {
			t.Errorf("got %+v, want %s", r, want)
		}
	}
	if requests.Load() != 2 || http2.Load() != 0 {
		t.Errorf("the server saw %d requests, %d of them over HTTP/2", requests.Load(), http2.Load())
	}
}

func TestAnswers(t *testing.T) {
	answer := targettest.Answer
	unclear := func(status int) events.Result {
		return events.Result{Outcome: events.UnknownOutcome, Class: "unclear-answer", Status: status}
	}
	refused := func(status int, code string, retry bool) events.Result {
		return events.Result{Outcome: events.FailedAfterSend, Class: "executor-failed", Status: status, VendorCode: code, NotProcessed: retry}
	}
	for _, c := range []struct {
		name, settings string
		answer         http.HandlerFunc
		want           events.Result
	}{
		{"what is kept by default", "", answer(201, `{"id":12345678901234567890123}`, "Location", "/r/1", "ETag", "v1", "X-Request-Id", "q"),
			events.Result{Outcome: events.Succeeded, Status: 201, ExternalID: "12345678901234567890123", URL: "/r/1", ResourceVersion: "v1", RequestID: "q"}},
		{"kept fields keep their digits", `keep: {external_id: body.r.n, fields: {sum: body.sum, gone: body.gone, big: "body.sum > 5"}}`, answer(200, `{"r":{"n":"x"},"sum":10.10}`),
			events.Result{Outcome: events.Succeeded, Status: 200, ExternalID: "x", Fields: []byte(`{"big":true,"sum":10.10}`)}},
		{"a malformed body costs only the fields", `keep: {fields: {sum: body.sum}}`, answer(200, `<html>`), events.Result{Outcome: events.Succeeded, Status: 200, Dropped: true}},
		{"a yes with a cut-off body", "", answer(200, `{"id"`, "Content-Length", "99"), events.Result{Outcome: events.Succeeded, Status: 200, Dropped: true}},
		{"an oversized body", "", answer(200, strings.Repeat(" ", httpcall.MaxResponse+1)), events.Result{Outcome: events.Succeeded, Status: 200, Dropped: true}},
		{"a refusal keeps only its code", `keep: {fields: {m: body.error.message}}`, answer(402, `{"id":"x","error":{"code":"declined","message":"text"}}`), refused(402, "declined", false)},
		{"a rate limit is not retried unasked", "", answer(429, ""), refused(429, "", false)},
		{"not processed", "not_processed: [503]", answer(503, ""), refused(503, "", true)},
		{"a list of refusals", "refused: [409]", answer(409, ""), refused(409, "", false)},
		{"a list replaces the default", "refused: [409]", answer(400, ""), unclear(400)},
		{"a no inside a 200", `refused_if: "!body.ok"`, answer(200, `{"ok":false}`), refused(200, "", false)},
		{"a 200 that may hide a no", `refused_if: "!body.ok"`, answer(200, `<html>`), unclear(200)},
		{"a 200 short of a yes", `succeeded_if: "body.state == 'done'"`, answer(200, `{"state":"queued"}`), unclear(200)},
		{"a conflict", "", answer(409, ""), unclear(409)},
		{"a server error", "", answer(500, ""), unclear(500)},
		{"a move", "", answer(301, "", "Location", "/new"), unclear(301)},
		{"a see other", "", answer(303, "", "Location", "/new"), unclear(303)},
		{"a redirect that keeps the method", "", answer(307, "", "Location", "/new"), unclear(307)},
		{"a protocol switch", "", answer(101, "", "Connection", "Upgrade", "Upgrade", "other"), unclear(101)},
	} {
		t.Run(c.name, func(t *testing.T) {
			var requests atomic.Int32
			server := targettest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				requests.Add(1)
				c.answer(w, req)
			}))
			got := targettest.Build(t, fmt.Sprintf("http: {url: %q, %s}", server.URL, c.settings)).Call(t.Context(), targettest.Effect(`{}`))
			if !reflect.DeepEqual(got, c.want) || requests.Load() != 1 {
				t.Errorf("got %+v after %d requests\nwant %+v", got, requests.Load(), c.want)
			}
		})
	}
}

func TestRequests(t *testing.T) {
	t.Setenv("SHOP_KEY", "key-123456")
	const exact = `{"z":10.10,"a":9007199254740993,"s":"<é\u00e9>\/"}`
	for _, c := range []struct{ name, path, settings, action, header, want string }{
		{"the action as approved", "/r", "", exact, "Content-Type", "POST /r [application/json] " + exact},
		{"a built body", "/r", `json: {n: "{action.z}", t: "{action.z} EUR", l: [1.50, "{action.a}", "{action.?no}"], o: "{action.?no}", c: "{action.a + 1}"}`, exact, "",
			`POST /r [] {"c":9007199254740994,"l":[1.50,9007199254740993],"n":10.10,"t":"10.10 EUR"}`},
		{"a value stays a JSON string", "/r", `json: {t: "Re: {action.v}"}`, `{"v":"\",\"admin\":\"1"}`, "", `POST /r [] {"t":"Re: \",\"admin\":\"1"}`},
		{"a form", "/r", `form: {"m[a]": "{action.v}", o: "{action.?no}"}`, `{"v":"1&b=2"}`, "Content-Type", "POST /r [application/x-www-form-urlencoded] m%5Ba%5D=1%26b%3D2"},
		{"values stay in their place in a URL", "/o/{action.v}/x?q={action.v}", "method: delete", `{"v":"a/b?c#d&e=%2e"}`, "",
			"DELETE /o/a%2Fb%3Fc%23d&e=%252e/x?q=a%2Fb%3Fc%23d%26e%3D%252e [] "},
		{"a header", "/", `headers: {X-Who: "{tenant}:{action.v}"}`, `{"v":7}`, "X-Who", `POST / [acme:7] {"v":7}`},
		{"bearer", "/", "auth: {bearer: {env: SHOP_KEY}}", `{}`, "Authorization", "POST / [Bearer key-123456] {}"},
		{"basic", "/", "auth: {basic: {user: u, password: {env: SHOP_KEY}}}", `{}`, "Authorization", "POST / [Basic dTprZXktMTIzNDU2] {}"},
		{"a secret header", "/", "auth: {headers: {x-api-key: {env: SHOP_KEY}}}", `{}`, "X-Api-Key", "POST / [key-123456] {}"},
		{"a renamed key", "/", "idempotency_header: Shop-Request-Id", `{}`, "Shop-Request-Id", "POST / [EFFECT] {}"},
		{name: "a parent segment", path: "/o/{action.v}/x", action: `{"v":".."}`},
		{name: "a hidden parent segment", path: "/o/{action.v}", action: `{"v":"a\\..;/admin"}`},
		{name: "an empty segment", path: "/o/{action.v}", action: `{"v":""}`},
		{name: "an object in a URL", path: "/o/{action.v}", action: `{"v":{}}`},
		{name: "a missing member", path: "/", settings: `form: {a: "{action.v}"}`, action: `{}`},
		{name: "a missing part of a text", path: "/", settings: `form: {a: "x{action.?v}"}`, action: `{}`},
		{name: "a second header", path: "/", settings: `headers: {X-A: "{action.v}"}`, action: `{"v":"a\r\nX-B: b"}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			seen := make(chan string, 1)
			server := targettest.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body)
				seen <- fmt.Sprintf("%s %s [%s] %s", req.Method, req.RequestURI, req.Header.Get(c.header), body)
			}))
			effect := targettest.Effect(c.action)
			r := targettest.Build(t, fmt.Sprintf("http: {url: %q, %s}", server.URL+c.path, c.settings)).Call(t.Context(), effect)
			got := ""
			if len(seen) > 0 {
				got = strings.ReplaceAll(<-seen, string(effect.EffectID), "EFFECT")
			}
			if got != c.want || (c.want == "") != (r.Outcome == events.FailedBeforeSend && r.Class == "bad-action") {
				t.Errorf("got %+v and the request\n%s\nwant\n%s", r, got, c.want)
			}
		})
	}
}

func BenchmarkCallAndVerify(b *testing.B) {
	target := targettest.Build(b, targettest.NewRefunds(b).Config())
	b.ReportAllocs()
	for b.Loop() {
		effect := targettest.Effect(`{"order":"1042","amount":4200}`)
		if target.Call(b.Context(), effect).Outcome != events.Succeeded || targettest.Verify(b, target, effect).Answer != events.Present {
			b.Fatal("the effect was not verified")
		}
	}
}
