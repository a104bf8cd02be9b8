package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgconn"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
)

// Marker is the row that commits together with an effect.
type Marker struct {
	ActionDigest events.Digest
	// Fields is the first row that the statement returned, if any.
	Fields jsontext.Value
}

// ExternalID is the returned column named id, if there is one.
func (m Marker) ExternalID() string { return bind.MemberText(m.Fields, "id") }

// The reasons why a missing marker proves nothing.
var (
	ErrInFlight = errors.New("a transaction for this effect is still open")
	ErrStandby  = errors.New("the server is a standby, which may be behind")
)

// lockKey names the advisory lock that a transaction holds from before its
// statement until it has ended. A collision only makes someone wait.
func lockKey(id events.Digest) string {
	sum := sha256.Sum256([]byte(id))
	return strconv.FormatUint(binary.BigEndian.Uint64(sum[:])>>1, 10)
}

func (d *Database) selectMarker(id events.Digest) query {
	return sql("SELECT action_digest, result FROM "+d.markers+" WHERE effect_id = $1", string(id))
}

func readMarker(result *pgconn.Result) *Marker {
	if len(result.Rows) == 0 {
		return nil
	}
	return &Marker{events.Digest(result.Rows[0][0]), result.Rows[0][1]}
}

func (d *Database) insertMarker(id events.Digest, m Marker) query {
	return query{
		"INSERT INTO " + d.markers + " (effect_id, action_digest, result) VALUES ($1, $2, $3)",
		[][]byte{[]byte(id), []byte(m.ActionDigest), m.Fields},
	}
}

func (d *Database) createMarkers(ctx context.Context, conn *pgconn.PgConn) error {
	// IF NOT EXISTS fails when two sessions race, so they take turns.
	_, err := run(ctx, conn, sql("BEGIN"), sql("SELECT pg_advisory_xact_lock($1)", lockKey("markers")),
		sql("CREATE TABLE IF NOT EXISTS "+d.markers+` (effect_id text PRIMARY KEY, action_digest text NOT NULL,
			result text, created_at timestamptz NOT NULL DEFAULT now())`), sql("COMMIT"))
	return err
}

// Find gives an effect's marker. It gives nil and no error only if the effect has
// not committed and no open transaction can still commit it.
func (d *Database) Find(ctx context.Context, id events.Digest) (*Marker, error) {
	conn, release, err := d.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	// Under READ COMMITTED the marker is read from a snapshot taken after the
	// lock was free. With row_security off, a policy is an error and hides no row.
	results, err := run(ctx, conn, sql("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"),
		sql("SELECT pg_try_advisory_xact_lock_shared($1), pg_is_in_recovery(), set_config('row_security', 'off', true)", lockKey(id)),
		d.selectMarker(id), sql("COMMIT"))
	if err != nil {
		return nil, err
	}
	state := results[1].Rows[0]
	switch marker := readMarker(results[2]); {
	case marker != nil:
		return marker, nil
	case string(state[0]) != "t":
		return nil, ErrInFlight
	case string(state[1]) != "f":
		return nil, ErrStandby
	}
	return nil, nil
}
