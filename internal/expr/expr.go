// Package expr evaluates the CEL expressions and text templates of a config
// over JSON values. Evaluation is bounded and has no side effects.
package expr

import (
	"errors"
	"fmt"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	lru "github.com/hashicorp/golang-lru/v2"
)

// costLimit stops an expression whose loops blow up on a large action.
const costLimit = 5_000_000

// Vars binds an expression's variables. Use FromJSON for JSON and String or Int for the rest.
type Vars map[string]any

// Value is what a variable holds and an expression gives.
type Value = ref.Val

// Expr is a compiled expression, safe for concurrent use.
type Expr struct{ program cel.Program }

// Compile checks an expression that may use the named variables.
func Compile(source string, variables ...string) (*Expr, error) {
	key := strings.Join(variables, " ") + ":" + source
	if known, ok := compiled.Get(key); ok {
		return known, nil
	}
	e, err := compile(source, variables)
	if err == nil {
		compiled.Add(key, e)
	}
	return e, err
}

// compiled lets tenants and policy versions share an expression, each of which holds a whole CEL environment.
var compiled, _ = lru.New[string, *Expr](512) // The only error is for a size that is not positive.

func compile(source string, variables []string) (*Expr, error) {
	options := []cel.EnvOption{ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true)}
	for _, name := range variables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%q is not a valid expression: %s; its variables are: %s",
			source, issues.Errors()[0].Message, strings.Join(variables, ", "))
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	return &Expr{program}, err
}

// Eval gives the expression's value. An error can quote the data: do not store or log it.
func (e *Expr) Eval(vars Vars) (Value, error) {
	value, _, err := e.program.Eval(map[string]any(vars))
	return value, err
}

// Bool evaluates a condition.
func (e *Expr) Bool(vars Vars) (bool, error) {
	value, err := e.Eval(vars)
	if err != nil {
		return false, err
	}
	b, ok := value.(types.Bool)
	if !ok {
		return false, errors.New("the expression gives neither true nor false")
	}
	return bool(b), nil
}

// Number evaluates an amount.
func (e *Expr) Number(vars Vars) (float64, error) {
	value, err := e.Eval(vars)
	if err != nil {
		return 0, err
	}
	switch n := value.(type) {
	case types.Int:
		return float64(n), nil
	case types.Uint:
		return float64(n), nil
	case types.Double:
		return float64(n), nil
	}
	return 0, errors.New("the expression does not give a number")
}
