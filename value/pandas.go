package value

import "github.com/offband-format/offband/tensor"

// The types in this file mirror the pandas names of SPEC.md field for field.
// Package table turns them into Arrow data, which is easier to compute with.
//
// An index is an Index, a RangeIndex or a MultiIndex. A column is a 1-D
// *tensor.Tensor, a 1-D Objects, or one of the types whose names end in Column.
// A frequency is a string such as "15min" or "Q-DEC", or an Offset.

// Frame is a pandas DataFrame.
type Frame struct {
	Columns any `offband:"columns"` // the index of column labels
	Index   any `offband:"index"`   // the index of row labels
	// Blocks holds the data. Each block is one column, or several as a
	// *tensor.Tensor or Objects of shape (columns, rows).
	Blocks []any `offband:"blocks"`
	// Positions gives the place in the frame of each of the blocks' columns.
	// It is nil if they are in order.
	Positions []int64 `offband:"positions,omitempty"`
	Attrs     Dict    `offband:"attrs,omitempty"`
	Unique    bool    `offband:"unique,omitempty"` // repeated labels are forbidden
}

// Series is a pandas Series.
type Series struct {
	Name   any  `offband:"name"`
	Index  any  `offband:"index"`
	Values any  `offband:"values"` // a column
	Attrs  Dict `offband:"attrs,omitempty"`
	Unique bool `offband:"unique,omitempty"` // repeated labels are forbidden
}

// Index is a pandas index whose labels are a column.
type Index struct {
	Name   any `offband:"name"`
	Values any `offband:"values"`
}

// RangeIndex is a pandas index of evenly spaced integers. Step is never zero.
type RangeIndex struct {
	Name  any   `offband:"name"`
	Start int64 `offband:"start"`
	Stop  int64 `offband:"stop"`
	Step  int64 `offband:"step"`
}

// MultiIndex is a pandas index with several labels a row. Each level has a
// name, an index of its labels, and each row's place in that index or -1.
type MultiIndex struct {
	Names     []any            `offband:"names"`
	Levels    []any            `offband:"levels"`
	Codes     []*tensor.Tensor `offband:"codes"`
	SortOrder *int64           `offband:"sortorder"`
}

// DatetimeColumn is datetimes or timedeltas that may have a zone or a frequency.
type DatetimeColumn struct {
	Values  *tensor.Tensor `offband:"values"` // in UTC if there is a zone
	Zone    *Zone          `offband:"zone"`
	Library string         `offband:"library,omitempty"` // as in Timestamp
	Freq    any            `offband:"freq"`
}

// PeriodColumn is spans of time, counted from the one that holds 1970-01-01.
type PeriodColumn struct {
	Ordinals *tensor.Tensor `offband:"ordinals"` // the least int64 is missing
	Freq     any            `offband:"freq"`
}

// NullableColumn is pandas' Int64, Float64, boolean and the like.
type NullableColumn struct {
	Values *tensor.Tensor `offband:"values"` // meaningless where Mask is true
	Mask   *tensor.Tensor `offband:"mask"`   // true where a value is missing
}

// CategoricalColumn is a pandas Categorical.
type CategoricalColumn struct {
	Codes      *tensor.Tensor `offband:"codes"`      // places in Categories; -1 is missing
	Categories any            `offband:"categories"` // an index
	Ordered    bool           `offband:"ordered,omitempty"`
}

// IntervalColumn is intervals whose ends are two columns.
type IntervalColumn struct {
	Left   any    `offband:"left"`
	Right  any    `offband:"right"`
	Closed string `offband:"closed"` // "left", "right", "both" or "neither"
}

// SparseColumn is Length rows that hold Fill, except at Positions.
type SparseColumn struct {
	Length    int64          `offband:"length"`
	Positions *tensor.Tensor `offband:"positions"` // ascending
	Values    any            `offband:"values"`    // a *tensor.Tensor or Objects
	Fill      any            `offband:"fill"`
	Kind      string         `offband:"kind"` // how pandas keeps Positions: "integer" or "block"
}

// StringColumn is pandas' string dtypes. It has either Values, or Offsets and Data.
type StringColumn struct {
	Values any `offband:"values"` // an Arrow, or Objects that holds strings and nils
	// String i is the bytes of Data from Offsets[i] up to Offsets[i+1].
	Offsets *tensor.Tensor `offband:"offsets,omitempty"`
	Data    *tensor.Tensor `offband:"data,omitempty"`
	Missing string         `offband:"missing"` // what pandas shows for a missing string: "NA" or "nan"
}

// ArrowColumn is a column of pandas' ArrowDtype.
type ArrowColumn struct {
	Values any `offband:"values"` // an Arrow
}

// NA is pandas' missing value.
type NA struct{}

// NaT is pandas' missing time.
type NaT struct{}

// Timestamp is a pandas Timestamp.
type Timestamp struct {
	Value int64  `offband:"value"` // units since 1970, in UTC if there is a zone
	Unit  string `offband:"unit"`  // "s", "ms", "us" or "ns"
	Zone  *Zone  `offband:"zone"`
	// Library is where Python takes the zone from: "zoneinfo", "pytz",
	// "dateutil", or "" for the one that its pandas prefers.
	Library string `offband:"library,omitempty"`
	Fold    bool   `offband:"fold,omitempty"` // only without a zone
}

// Timedelta is a pandas Timedelta.
type Timedelta struct {
	Value int64  `offband:"value"`
	Unit  string `offband:"unit"` // "s", "ms", "us" or "ns"
}

// Period is one row of a PeriodColumn.
type Period struct {
	Ordinal int64 `offband:"ordinal"`
	Freq    any   `offband:"freq"`
}

// Interval is one row of an IntervalColumn.
type Interval struct {
	Left   any    `offband:"left"`
	Right  any    `offband:"right"`
	Closed string `offband:"closed"`
}

// Offset is a pandas date offset.
type Offset struct {
	Kind      string `offband:"kind"` // its class in pandas.offsets, such as "MonthEnd"
	N         int64  `offband:"n"`
	Normalize bool   `offband:"normalize,omitempty"`
	Options   Dict   `offband:"options,omitempty"` // the class's other arguments
}
