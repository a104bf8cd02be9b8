package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"

	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/payments"
)

// peerSetting is how the peer is driven.
type peerSetting struct{ callers, connections int }

// refunds is the same job as a DBOS workflow: wait for one approval, POST, verify with a GET.
// The peer runs in its callers' process, with no network hop, policy or signatures.
type refunds struct {
	url  string
	http *http.Client
}

func (r *refunds) workflow(ctx dbos.Context, action string) (bool, error) {
	id, err := dbos.GetWorkflowID(ctx)
	if err != nil {
		return false, err
	}
	if _, err := dbos.Recv[string](ctx, "approval", time.Hour); err != nil {
		return false, err
	}
	if _, err := dbos.RunAsStep(ctx, func(ctx context.Context) (int, error) {
		_, err := r.request(ctx, http.MethodPost, "/refunds", id, action)
		return http.StatusCreated, err
	}, dbos.WithStepName("refund")); err != nil {
		return false, err
	}
	return dbos.RunAsStep(ctx, func(ctx context.Context) (bool, error) {
		body, err := r.request(ctx, http.MethodGet, "/refunds/"+id, "", "")
		var asked, made struct{ Amount int }
		err = errors.Join(err, json.Unmarshal([]byte(action), &asked), json.Unmarshal(body, &made))
		return asked == made, err
	}, dbos.WithStepName("verify"))
}

func (r *refunds) request(ctx context.Context, method, path, key, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := r.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}

func runPeer(ctx context.Context, pg *postgres, setting peerSetting, operations int) (result bench.Result) {
	bank := must(payments.Start(nil))
	defer bank.Close()
	job := &refunds{url: bank.URL, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: setting.callers}}}
	pg.withDatabase(ctx, func(url string) {
		pool := must(pgxpool.New(ctx, url+"&pool_max_conns="+strconv.Itoa(setting.connections)))
		peer := must(dbos.NewContext(ctx, dbos.Config{AppName: "refunds", SystemDBPool: pool, Logger: slog.New(slog.DiscardHandler)}))
		dbos.RegisterWorkflow(peer, job.workflow)
		check(dbos.Launch(peer))
		defer func() { check(dbos.Shutdown(peer, 10*time.Second)) }()
		result = must(bench.Measure(ctx, setting.callers, operations, func(_ context.Context, _, n int) error {
			id := "refund-" + strconv.Itoa(n)
			handle, err := dbos.RunWorkflow(peer, job.workflow, string(bench.Action(n, actionBytes)), dbos.WithWorkflowID(id))
			if err == nil {
				err = dbos.Send(peer, id, "approved", "approval")
			}
			if err != nil {
				return err
			}
			if verified, err := handle.GetResult(); !verified {
				return fmt.Errorf("%s was not verified: %w", id, err)
			}
			return nil
		}, nil))
	})
	if result.Effects = bank.Count(); result.Effects != operations {
		check(fmt.Errorf("the peer made %d effects for %d operations", result.Effects, operations))
	}
	return result
}
