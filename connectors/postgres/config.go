package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"countersign.example/countersign/internal/bind"
)

// Config describes one statement on one database.
type Config struct {
	Connection `yaml:",inline"`
	// Statement is one SQL statement with parameters $1, $2 and so on.
	Statement string `yaml:"statement"`
	// Params are templates, one for each parameter.
	Params []string `yaml:"params"`
	// Rows is how many rows the statement must affect, 1 by default.
	// With MaxRows it is the least number. Any other count rolls back.
	Rows    *int64 `yaml:"rows"`
	MaxRows int64  `yaml:"max_rows"`
}

// Validate checks the config and reads no secret.
func (c Config) Validate() error {
	_, err := c.compile()
	return err
}

var (
	transactionControl = regexp.MustCompile(`(?i)^\s*(begin|start|commit|end|rollback|abort|prepare)\b`)
	templateInSQL      = regexp.MustCompile(`\{\s*(action\b|effect_id\b|id\s*\})`)
)

func (c Config) compile() (*Connector, error) {
	x := bind.Compiler{Names: bind.Names(), Err: c.Connection.Validate()}
	connector := &Connector{statement: c.Statement, minRows: 1}
	switch {
	case strings.TrimSpace(c.Statement) == "":
		x.Check(errors.New("missing; write one SQL statement with $1, $2 for its values"), "statement")
	case transactionControl.MatchString(c.Statement):
		x.Check(errors.New("the connector begins and ends the transaction; write only the statement inside it"), "statement")
	case templateInSQL.MatchString(c.Statement):
		x.Check(errors.New("values are never put into SQL; write $1, $2 here and list the values under params"), "statement")
	}
	for i, source := range c.Params {
		connector.params = append(connector.params, x.Template(source, "params", strconv.Itoa(i)))
	}
	if c.Rows != nil {
		connector.minRows = *c.Rows
	}
	connector.maxRows = max(connector.minRows, c.MaxRows)
	if connector.minRows < 0 {
		x.Check(errors.New("must be 0 or more"), "rows")
	}
	if c.MaxRows != 0 && c.MaxRows < connector.minRows {
		x.Check(fmt.Errorf("must be at least rows, which is %d", connector.minRows), "max_rows")
	}
	return connector, x.Err
}
