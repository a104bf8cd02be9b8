// Package postgres is the connector for PostgreSQL.
//
// An effect is one transaction: the configured statement, with the action's
// values as bound parameters, and a marker row keyed by the effect ID. So an
// effect commits at most once while its marker is kept, and the marker is the
// proof of it. Only COMMIT can change anything: until that is sent, a broken
// link counts as not sent.
package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgconn"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/screen"
)

// ClassMarkerTable is the error class when the marker table cannot be created, read or written.
const ClassMarkerTable = "marker-table"

// Vendor codes for refusals that are not the server's. The rest are SQLSTATE codes.
const (
	CodeRowCount    = "row_count"
	CodeOtherAction = "marker_of_other_action"
)

const undefinedTable = "42P01"

// transient lists serialization failure, deadlock, lock timeout and statement timeout.
var transient = []string{"40001", "40P01", "55P03", "57014"}

// Connector runs one statement for each effect.
type Connector struct {
	db               *Database
	statement        string
	params           []bind.Template
	minRows, maxRows int64
}

// New checks the config and reads its password. It makes no connection yet, and later at most size.
func New(config Config, secrets *secret.Reader, size int) (*Connector, error) {
	c, err := config.compile()
	if err == nil {
		c.db, err = config.Open(secrets, size)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Address implements connectors.Addresser.
func (c *Connector) Address() string { return c.db.Address() }

// Close waits for calls in flight and closes the connections.
func (c *Connector) Close() { c.db.Close() }

// Call implements connectors.Connector.
func (c *Connector) Call(ctx context.Context, effect connectors.Effect) events.Result {
	params, err := c.bind(effect)
	digest, digestErr := events.DigestJSON(effect.Action)
	if err != nil || digestErr != nil {
		return connectors.NotSent(connectors.ClassBadAction)
	}
	conn, release, err := c.db.acquire(ctx)
	if err != nil {
		return notSent(connectors.ClassUnreachable, err)
	}
	defer release()
	switch earlier, err := c.begin(ctx, conn, effect.EffectID); {
	case err != nil:
		return markerFailure(err)
	case earlier != nil && earlier.ActionDigest != digest:
		return refused(CodeOtherAction)
	case earlier != nil:
		return succeeded(*earlier)
	}
	rows, fields, err := execute(ctx, conn, query{c.statement, params})
	switch {
	case isRefusal(err):
		return refused(SQLState(err))
	case err != nil:
		return notSent(connectors.ClassConnectionLost, err)
	case conn.TxStatus() != 'T':
		// The statement ended the transaction by itself, so nothing is known of what it kept.
		return events.Result{Outcome: events.UnknownOutcome, Class: connectors.ClassUnclearAnswer}
	case rows < c.minRows || rows > c.maxRows:
		return refused(CodeRowCount)
	}
	return c.commit(ctx, conn, effect.EffectID, Marker{digest, fields})
}

func (c *Connector) bind(effect connectors.Effect) ([][]byte, error) {
	values, params := bind.Effect(effect), make([][]byte, len(c.params))
	for i, template := range c.params {
		switch value, err := template.JSON(values); {
		case errors.Is(err, bind.ErrOmitted) || value.Kind() == 'n':
			params[i] = nil
		case err != nil:
			return nil, err
		case value.Kind() == '"':
			// Not a nil slice, which would turn the empty string into NULL.
			if params[i], err = jsontext.AppendUnquote([]byte{}, value); err != nil {
				return nil, err
			}
		default:
			params[i] = value
		}
	}
	return params, nil
}

// begin opens the transaction, waits for any other attempt's, and gives the marker of one that committed.
func (c *Connector) begin(ctx context.Context, conn *pgconn.PgConn, id events.Digest) (*Marker, error) {
	queries := []query{
		sql("BEGIN"),
		sql("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"),
	}
	if deadline, ok := ctx.Deadline(); ok {
		// If this process or its link dies unseen, the server must still end the
		// transaction: until then the verifier cannot say absent.
		limit := min(max(time.Until(deadline), time.Millisecond), 24*time.Hour)
		queries = append(queries, sql("SELECT set_config('statement_timeout', $1, true), set_config('idle_in_transaction_session_timeout', $1, true)",
			strconv.FormatInt(limit.Milliseconds(), 10)))
	}
	queries = append(queries, sql("SELECT pg_advisory_xact_lock($1)", lockKey(id)), c.db.selectMarker(id))
	results, err := run(ctx, conn, queries...)
	if SQLState(err) == undefinedTable {
		if _, err = run(ctx, conn, sql("ROLLBACK")); err == nil {
			err = c.db.createMarkers(ctx, conn)
		}
		if err == nil {
			results, err = run(ctx, conn, queries...)
		}
	}
	if err != nil {
		return nil, err
	}
	return readMarker(results[len(results)-1]), nil
}

// execute runs the statement and keeps the first row that it returns, with each column as text.
func execute(ctx context.Context, conn *pgconn.PgConn, q query) (rows int64, fields jsontext.Value, err error) {
	reader := conn.ExecParams(ctx, q.sql, q.params, nil, nil, nil)
	if reader.NextRow() {
		columns := map[string]*string{}
		for i, value := range reader.Values() {
			name := reader.FieldDescriptions()[i].Name
			if columns[name] = nil; value != nil {
				columns[name] = new(string(value))
			}
		}
		if raw, err := json.Marshal(columns, json.Deterministic(true)); err == nil && len(raw) <= screen.MaxResultFields {
			fields = raw
		}
	}
	tag, err := reader.Close()
	return tag.RowsAffected(), fields, err
}

func (c *Connector) commit(ctx context.Context, conn *pgconn.PgConn, id events.Digest, marker Marker) events.Result {
	if _, err := run(ctx, conn, c.db.insertMarker(id, marker)); err != nil {
		return markerFailure(err)
	}
	if ctx.Err() != nil {
		return connectors.NotSent(events.ClassTimeout)
	}
	results, err := run(ctx, conn, sql("COMMIT"))
	state := SQLState(err)
	switch {
	case err == nil && results[0].CommandTag.String() == "COMMIT":
		return succeeded(marker)
	case isRefusal(err) && (strings.HasPrefix(state, "23") || strings.HasPrefix(state, "P0") || state == "40001" || state == "40P01"):
		// A deferred constraint, a deferred trigger or a conflict. Other errors can come after the commit point.
		return refused(state)
	}
	result := connectors.Unanswered(ctx, err)
	result.VendorCode = state
	return result
}

// isRefusal tells an error about the statement from one that ends the session.
func isRefusal(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.SeverityUnlocalized == "ERROR"
}

func markerFailure(err error) events.Result {
	if isRefusal(err) {
		return notSent(ClassMarkerTable, err)
	}
	return notSent(connectors.ClassConnectionLost, err)
}

func notSent(class string, err error) events.Result {
	result := connectors.NotSent(class)
	result.VendorCode = SQLState(err)
	return result
}

func refused(code string) events.Result {
	return events.Result{Outcome: events.FailedAfterSend, Class: events.ClassExecutorFailed, VendorCode: code, NotProcessed: slices.Contains(transient, code)}
}

func succeeded(m Marker) events.Result {
	return events.Result{Outcome: events.Succeeded, ExternalID: m.ExternalID(), Fields: m.Fields}
}
