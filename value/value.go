// Package value holds the Go types for values that Go lacks. Every reader in
// this module produces them when asked for an any, and every writer takes them.
//
//	stored value        in an any
//	nil, bool, str      nil, bool, string
//	int                 int64; uint64 or *big.Int if that is too small
//	float, complex      float64, complex128
//	bytes               []byte
//	list, tuple         []any, Tuple
//	set, frozenset      Set, FrozenSet
//	dict, OrderedDict   Dict, OrderedDict
//	date, time          Date, Time
//	datetime            time.Time if it has a zone, else DateTime
//	timedelta           time.Duration
//	Decimal, UUID       Decimal, uuid.UUID
//	numpy array         *tensor.Tensor; Objects, Strings, Records, Masked
//	numpy scalar        Scalar
//	sparse, torch       Sparse, Torch
//	Arrow, polars       Arrow
//	pandas              Frame, Series and their parts
//	a registered name   the type given to Register
//	any other name      Named
//
// A value that its usual type cannot hold exactly, such as a timedelta of a
// thousand years, comes as a [Named] too.
package value

// Tuple is a Python tuple.
type Tuple []any

// Set is a Python set. Its items are distinct.
type Set []any

// FrozenSet is a Python frozenset. Its items are distinct.
type FrozenSet []any

// Decimal is a decimal number as text, such as "-1.50", "1E+3" or "NaN".
type Decimal string

// Named is a value under a name that this program has no type for. It is
// written again unchanged.
type Named struct {
	Name  string
	Value any
}

// Marshaler is a type that is stored as another value.
type Marshaler interface {
	// MarshalOffband returns the value to store in place of the receiver.
	MarshalOffband() (any, error)
}
