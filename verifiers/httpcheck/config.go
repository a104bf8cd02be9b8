package httpcheck

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"countersign.example/countersign/connectors/httpcall"
	"countersign.example/countersign/internal/bind"
)

// Config describes how to look an effect up: as one resource, or in a list.
type Config struct {
	httpcall.Request `yaml:",inline"`
	// Present holds when the answer, or the matching item of a list, shows the effect as approved.
	Present string `yaml:"present"`
	// Absent holds when the answer proves that there is no such effect. A list has none.
	Absent string `yaml:"absent"`
	List   *List  `yaml:"list"`
	Keep   Keep   `yaml:"keep"`
}

// List describes a search through pages.
type List struct {
	// Items gives the page's array.
	Items string `yaml:"items"`
	// Match holds for an item that carries this effect's ID.
	Match string `yaml:"match"`
	// Next gives the next page's URL or cursor, or an empty string or null on the last page.
	Next string `yaml:"next"`
	// Cursor is the query parameter that takes Next's value. Without it, that value is a URL.
	Cursor string `yaml:"cursor"`
	// Until holds for an item after which the effect cannot come.
	Until    string `yaml:"until"`
	MaxPages int    `yaml:"max_pages"`
}

// Keep holds expressions that recover what a lost outcome would have stored.
type Keep struct {
	ExternalID string            `yaml:"external_id"`
	Fields     map[string]string `yaml:"fields"`
}

const defaultMaxPages = 100

// Validate checks the config and reads no secret.
func (c Config) Validate() error {
	_, err := c.compile()
	return err
}

func (c Config) compile() (*Verifier, error) {
	endpoint, err := c.Compile(bind.Names("result"), http.MethodGet, http.MethodPost, http.MethodHead)
	x := bind.Compiler{Names: bind.Names(append(httpcall.ResponseNames(), "result")...), Err: err}
	v := &Verifier{endpoint: endpoint}
	if c.List != nil {
		v.list = c.List.compile(&x)
		if c.Absent != "" {
			x.Check(errors.New("a list shows absence by ending with no match; remove absent"), "absent")
		}
	}
	v.present = required(&x, c.Present, "say when the target shows the effect as approved, such as body.amount == action.amount", "present")
	v.absent = x.Expression(c.Absent, "absent")
	v.externalID = x.Expression(c.Keep.ExternalID, "keep", "external_id")
	v.fields = x.Expressions(c.Keep.Fields, "keep", "fields")
	return v, x.Err
}

// compile also adds the variable item, for the expressions that are compiled after it.
func (l List) compile(x *bind.Compiler) *list {
	x.Names = append(x.Names, "link")
	compiled := &list{
		items:    required(x, l.Items, "say where the page's array is, such as body or body.data", "list", "items"),
		next:     required(x, l.Next, "say how to get the next page: link for a Link header, an expression, or \"''\" if there is only one page", "list", "next"),
		cursor:   l.Cursor,
		maxPages: cmp.Or(l.MaxPages, defaultMaxPages),
	}
	x.Names = append(x.Names, "item")
	compiled.match = required(x, l.Match, "say how an item carries the effect ID, such as item.reference == effect_id", "list", "match")
	compiled.until = x.Expression(l.Until, "list", "until")
	if l.MaxPages < 0 {
		x.Check(errors.New("must be 1 or more"), "list", "max_pages")
	}
	return compiled
}

func required(x *bind.Compiler, source, advice string, path ...string) *bind.Expression {
	if strings.TrimSpace(source) == "" {
		x.Check(errors.New("missing; "+advice), path...)
	}
	return x.Expression(source, path...)
}
