// Package testkit has what the tests of several packages need.
package testkit

import (
	"slices"

	"github.com/offband-format/offband/value"
)

// Must returns x, or panics with err.
func Must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// Dict returns the dict of keys and values given in turn.
func Dict(keysAndValues ...any) value.Dict {
	d := value.Dict{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		d = append(d, value.Item{Key: pair[0], Value: pair[1]})
	}
	return d
}
