package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/internal/invalid"
)

// DefaultMarkers is the table that holds one row for each committed effect.
const DefaultMarkers = "countersign_effects"

// Connection says which database holds the effects and their markers.
// The connector and the verifier share it.
type Connection struct {
	// URL is a libpq connection URL without a password.
	URL      string      `yaml:"url"`
	Password *secret.Ref `yaml:"password"`
	// Markers names the marker table, with or without a schema.
	Markers string `yaml:"markers"`
}

var tableName = regexp.MustCompile(`^[A-Za-z_]\w{0,62}(\.[A-Za-z_]\w{0,62})?$`)

// Validate checks the settings and reads no secret.
func (c Connection) Validate() error {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return invalid.At(errors.New("write a URL like postgres://user@host:5432/database"), "url")
	}
	if _, has := u.User.Password(); has || u.Query().Has("password") {
		return invalid.At(errors.New("the URL holds a password; move it to password: {env: NAME}"), "url")
	}
	if c.Markers != "" && !tableName.MatchString(c.Markers) {
		return invalid.At(fmt.Errorf("%q is not a table name; write name or schema.name", c.Markers), "markers")
	}
	if c.Password != nil {
		return invalid.At(c.Password.Validate(), "password")
	}
	return nil
}

// Database is a pool of connections and the marker table behind them.
type Database struct {
	pool    *pgxpool.Pool
	markers string // Quoted for SQL.
}

// Open reads the password and prepares a pool of at most size connections. It makes none yet.
func (c Connection) Open(secrets *secret.Reader, size int) (*Database, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(c.URL)
	if err != nil {
		return nil, invalid.At(err, "url")
	}
	if c.Password != nil {
		if config.ConnConfig.Password, err = secrets.Read(*c.Password); err != nil {
			return nil, invalid.At(err, "password")
		}
	}
	config.MaxConns = int32(min(max(size, 1), math.MaxInt32))
	params := config.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "countersign")
	params["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, invalid.At(err, "url")
	}
	return &Database{pool, pgx.Identifier(strings.Split(cmp.Or(c.Markers, DefaultMarkers), ".")).Sanitize()}, nil
}

// Address says where effects and their markers go.
func (d *Database) Address() string {
	c := d.pool.Config().ConnConfig
	// The search path, which options can also set, decides which table a bare name means.
	return fmt.Sprintf("postgres://%s:%d/%s %s %q %q", c.Host, c.Port, c.Database, d.markers, c.RuntimeParams["search_path"], c.RuntimeParams["options"])
}

// Close waits for transactions in flight and closes the connections.
func (d *Database) Close() { d.pool.Close() }

// acquire lends a connection. Release rolls back what is still open; if that
// fails the pool closes the connection, which does the same.
func (d *Database) acquire(ctx context.Context) (conn *pgconn.PgConn, release func(), err error) {
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	conn = pooled.Conn().PgConn()
	return conn, func() {
		if conn.TxStatus() != 'I' {
			_ = conn.Exec(ctx, "ROLLBACK").Close()
		}
		pooled.Release()
	}, nil
}

// query is one statement with parameters in text form, whose types the server infers.
type query struct {
	sql    string
	params [][]byte
}

func sql(text string, params ...string) query {
	q := query{sql: text}
	for _, p := range params {
		q.params = append(q.params, []byte(p))
	}
	return q
}

// run sends queries in one round trip. Nothing is prepared, so a transaction pooler can sit in between.
func run(ctx context.Context, conn *pgconn.PgConn, queries ...query) ([]*pgconn.Result, error) {
	var batch pgconn.Batch
	for _, q := range queries {
		batch.ExecParams(q.sql, q.params, nil, nil, nil)
	}
	results, err := conn.ExecBatch(ctx, &batch).ReadAll()
	if err == nil && len(results) != len(queries) {
		err = errors.New("the server answered another number of statements than it was sent")
	}
	return results, err
}

// SQLState is the server's code for err, or empty if the server did not send one.
func SQLState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
