// Package lazyregexp keeps patterns with long counted repeats, which are slow to compile, out of a
// function's cold start.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that compiles the pattern on its first call, and panics if it is invalid.
func New(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
