package postgres_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/connectors/postgres"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/verifiers/pgmarker"
)

const action = `{"amount":10.10}`

func TestPostgres(t *testing.T) {
	server := targettest.StartPostgres(t)
	t.Run("conformance", func(t *testing.T) {
		conformance.Run(t, func(t *testing.T) conformance.Rig { return rig(t, server.Books(t)) })
	})
	for name, test := range map[string]func(*testing.T, *targettest.Books){
		"values stay values":                     valuesStayValues,
		"refusals roll back":                     refusalsRollBack,
		"racing attempts commit once":            racingAttempts,
		"a commit on its way is not absent":      commitOnItsWay,
		"a lost commit is absent once it is out": lostCommit,
		"a missing marker table is not absent":   missingTable,
	} {
		t.Run(name, func(t *testing.T) { test(t, server.Books(t)) })
	}
	t.Run("a standby can show presence but not absence", func(t *testing.T) {
		config, effect := "postgres: "+server.Books(t).Config(), targettest.Effect(action)
		targettest.Build(t, config).Call(t.Context(), effect)
		server.Demote(t)
		target := targettest.Build(t, config)
		targettest.Expect(t, targettest.Verify(t, target, effect), events.Present, "found")
		targettest.Expect(t, targettest.Verify(t, target, targettest.Effect(action)), events.Unknown, pgmarker.ReasonStandby)
	})
}

func rig(t *testing.T, books *targettest.Books) conformance.Rig {
	config := targettest.Parse(t, "postgres: "+books.Config()).Postgres
	connector, err := postgres.New(*config, &secret.Reader{}, 4)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(connector.Close)
	verifier, err := pgmarker.New(config.Connection, &secret.Reader{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(verifier.Close)
	return conformance.Rig{
		Connector: connector, Verifier: verifier, Inject: books.Inject, Count: books.Count, Deduplicates: true,
		Action: []byte(action), OtherAction: []byte(`{"amount":10.11}`),
	}
}

func valuesStayValues(t *testing.T, books *targettest.Books) {
	target := targettest.Build(t, "postgres: "+books.Config())
	for action, want := range map[string]string{
		`{"amount":10.10,"note":"'); DROP TABLE credits; -- é"}`: "10.10 '); DROP TABLE credits; -- é",
		`{"amount":123456789012345678901234567890,"note":""}`:    "123456789012345678901234567890 ",
		`{"amount":"2","note":{"a":[1.50]}}`:                     `2 {"a":[1.50]}`,
		`{"amount":3,"note":null}`:                               "3 NULL",
		`{"amount":4}`:                                           "4 NULL",
	} {
		effect := targettest.Effect(action)
		r := target.Call(t.Context(), effect)
		var got string
		err := books.DB.QueryRow(t.Context(), "SELECT amount || ' ' || coalesce(note, 'NULL') FROM credits WHERE id::text = $1", r.ExternalID).Scan(&got)
		if err != nil || got != want {
			t.Errorf("%s stored %q (%v, %+v), want %q", action, got, err, r, want)
		}
		if v := targettest.Verify(t, target, effect); v.ExternalID != r.ExternalID || string(v.Fields) != string(r.Fields) {
			t.Errorf("the verifier recovered %+v from %+v", v, r)
		}
	}
}

func refusalsRollBack(t *testing.T, books *targettest.Books) {
	books.Exec("ALTER TABLE credits ADD UNIQUE (note) DEFERRABLE INITIALLY DEFERRED")
	books.Exec("CREATE FUNCTION clash() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE serialization_failure; END $$")
	for _, c := range []struct{ code, rest, limits string }{
		{"23514", "VALUES ($1, -1, NULL)", ""},
		{"23505", "VALUES ($1, 1, 'same'), ($1, 1, 'same')", "rows: 2"},
		{"42601", "VALUES ($1, 1, NULL); SELECT 1", ""},
		{"40001", "VALUES ($1, clash(), NULL)", ""},
		{postgres.CodeRowCount, "SELECT $1, 1, NULL WHERE false", ""},
		{postgres.CodeRowCount, "SELECT $1, 1, NULL FROM generate_series(1, 3)", "max_rows: 2"},
	} {
		target := targettest.Build(t, fmt.Sprintf(`postgres: {%s, statement: %q, params: ["{effect_id}"], %s}`,
			books.Settings(), "INSERT INTO credits (effect, amount, note) "+c.rest, c.limits))
		effect := targettest.Effect(`{}`)
		r := target.Call(t.Context(), effect)
		if r.Outcome != events.FailedAfterSend || r.VendorCode != c.code || r.NotProcessed != (c.code == "40001") || books.Count(effect.EffectID) != 0 {
			t.Errorf("%s gave %+v, want a refusal with %s", c.rest, r, c.code)
		}
		targettest.Expect(t, targettest.Verify(t, target, effect), events.Absent, "not_found")
	}
}

func racingAttempts(t *testing.T, books *targettest.Books) {
	target, effect := targettest.Build(t, "postgres: "+books.Config()), targettest.Effect(action)
	var attempts sync.WaitGroup
	for range 8 {
		attempts.Go(func() {
			if r := target.Call(t.Context(), effect); r.Outcome != events.Succeeded || r.ExternalID != "1" {
				t.Errorf("got %+v", r)
			}
		})
	}
	attempts.Wait()
	effect.Action = []byte(`{"amount":99}`)
	if r := target.Call(t.Context(), effect); r.VendorCode != postgres.CodeOtherAction || books.Count(effect.EffectID) != 1 {
		t.Errorf("another action under the same effect ID gave %+v and %d rows", r, books.Count(effect.EffectID))
	}
}

func commitOnItsWay(t *testing.T, books *targettest.Books) {
	target, effect := targettest.Build(t, "postgres: "+books.Config()), targettest.Effect(action)
	books.Inject(targettest.DelayCommit)
	if r := target.Call(t.Context(), effect); r.Outcome != events.UnknownOutcome || books.Count(effect.EffectID) != 0 {
		t.Fatalf("got %+v", r)
	}
	targettest.Expect(t, targettest.Verify(t, target, effect), events.Unknown, "in_flight")
	books.Deliver()
	brokertest.Eventually(t, "the late commit is present", func() bool {
		v := targettest.Verify(t, target, effect)
		if v.Answer == events.Absent {
			t.Fatal("absent while the commit was on its way")
		}
		return v.Answer == events.Present
	})
}

func lostCommit(t *testing.T, books *targettest.Books) {
	target, effect := targettest.Build(t, "timeout: 2s, postgres: "+books.Config()), targettest.Effect(action)
	books.Inject(targettest.LoseCommit)
	if r := target.Call(t.Context(), effect); r.Outcome != events.UnknownOutcome {
		t.Fatalf("got %+v", r)
	}
	brokertest.Eventually(t, "the server gives the transaction up", func() bool { return targettest.Verify(t, target, effect).Answer == events.Absent })
}

func missingTable(t *testing.T, books *targettest.Books) {
	target := targettest.Build(t, "postgres: "+strings.Replace(books.Config(), "{", "{markers: nowhere.markers, ", 1))
	effect := targettest.Effect(action)
	if r := target.Call(t.Context(), effect); r.Outcome != events.FailedBeforeSend || r.Class != postgres.ClassMarkerTable || books.Count(effect.EffectID) != 0 {
		t.Errorf("got %+v", r)
	}
	targettest.Expect(t, targettest.Verify(t, target, effect), events.Unknown, "sqlstate_42P01")
}
