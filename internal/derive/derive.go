// Package derive keeps what is made from a value under that value's limits.
package derive

import (
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/option"
)

// Value returns x, which was made from source, as a Value with the same limits and trust.
func Value(source decode.Value, x any) decode.Value {
	limits := format.Limits{Depth: source.Limits().Depth, Floor: source.Budget().Left()}
	options := []decode.Option{decode.WithLimits(limits), option.InputSize(0)}
	if source.Trusted() {
		options = append(options, decode.Trusted())
	}
	return decode.ValueOf(x, options...)
}
