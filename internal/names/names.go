// Package names converts between Go values and the standard names that stand
// for a single thing, such as a date or a big integer. These are its "leaves".
package names

import (
	"math/big"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// The names of containers.
const (
	Tuple       = "tuple"
	Set         = "set"
	FrozenSet   = "frozenset"
	OrderedDict = "ordereddict"
)

// PickledItem is one of several objects that share a pickle. A blob that has
// it says version 1.PickledItemMinor.
const (
	PickledItem      = "offband.pickled"
	PickledItemMinor = 1
)

// Datetime is the one leaf that columns know.
const Datetime = "datetime"

const (
	second = int64(time.Second)
	day    = 24 * 60 * 60
	// The years 1 to 9999, in days since 1970.
	firstDay, lastDay = -719162, 2932896
	maxDeltaDays      = 999_999_999
)

// IsLeaf reports whether [Read] takes the name.
func IsLeaf(name string) bool {
	switch name {
	case "int", "complex", "decimal", "uuid", "date", "time", Datetime, "timedelta", "timezone",
		"numpy.scalar", "numpy.dtype":
		return true
	}
	return false
}

// IsLeafType reports whether [Append] takes values of type t.
func IsLeafType(t reflect.Type) bool {
	switch reflect.Zero(t).Interface().(type) {
	case big.Int, complex128, value.Decimal, uuid.UUID, value.Date, value.Time, value.DateTime, time.Time,
		time.Duration, value.Zone, value.Scalar, tensor.DType:
		return true
	}
	return false
}
