// Package invalid carries the place of a fault in a config from the code that
// finds it to the code that knows the file and the line.
package invalid

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Error is a fault at a path of keys and list indexes.
type Error struct {
	Path []string
	Err  error
}

func (e *Error) Error() string { return strings.Join(e.Path, ".") + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// At places err, which may already have a place, below path. A nil err stays nil.
func At(err error, path ...string) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		return &Error{Path: slices.Concat(path, inner.Path), Err: inner.Err}
	}
	return &Error{Path: path, Err: err}
}

// Undefined words a reference to something that is not among the keys of defined.
func Undefined[V any](what, name string, defined map[string]V) error {
	if len(defined) == 0 {
		return fmt.Errorf("%s %q is not defined; there are no %ss", what, name, what)
	}
	return fmt.Errorf("%s %q is not defined; the %ss are: %s", what, name, what, strings.Join(slices.Sorted(maps.Keys(defined)), ", "))
}
