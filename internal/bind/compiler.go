package bind

import (
	"cmp"

	"countersign.example/countersign/internal/invalid"
)

// Compiler compiles the settings of one config and keeps the first fault, with its place.
type Compiler struct {
	Names []string
	Err   error
}

// Check records a fault, unless err is nil or an earlier one is recorded.
func (c *Compiler) Check(err error, path ...string) { c.Err = cmp.Or(c.Err, invalid.At(err, path...)) }

// Expression compiles one expression; empty source gives nil.
func (c *Compiler) Expression(source string, path ...string) *Expression {
	e, err := Compile(source, c.Names)
	c.Check(err, path...)
	return e
}

// Expressions compiles a map of expressions.
func (c *Compiler) Expressions(sources map[string]string, path ...string) map[string]*Expression {
	all, err := Each(sources, c.Names, Compile)
	c.Check(err, path...)
	return all
}

// Template compiles one template.
func (c *Compiler) Template(source string, path ...string) Template {
	t, err := ParseTemplate(source, c.Names)
	c.Check(err, path...)
	return t
}
