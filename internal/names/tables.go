package names

import "slices"

// The names of a [value.Arrow].
const (
	ArrowTable   = "arrow.table"
	ArrowBatch   = "arrow.batch"
	ArrowChunked = "arrow.chunked"
	ArrowArray   = "arrow.array"
	ArrowSchema  = "arrow.schema"
	PolarsFrame  = "polars.frame"
	PolarsSeries = "polars.series"
)

// The names of pandas' containers.
const (
	PandasFrame  = "pandas.frame"
	PandasSeries = "pandas.series"
)

// Arrow lists the names of a [value.Arrow].
var Arrow = []string{ArrowTable, ArrowBatch, ArrowChunked, ArrowArray, ArrowSchema, PolarsFrame, PolarsSeries}

// IsArrow reports whether the name is that of a [value.Arrow].
func IsArrow(name string) bool { return slices.Contains(Arrow, name) }

// A Form is the way in which pyarrow, polars or pandas data has rows.
type Form uint8

const (
	// NoRows is the form of every other name, and of a schema.
	NoRows Form = iota
	// A Frame is a list of rows, or a map of columns.
	Frame
	// A Series is a list of values, or a map of them by label.
	Series
	// A Column is a list of values. Those of a MultiIndex are tuples.
	Column
)

// FormOf returns the form of the values that have the name.
func FormOf(name string) Form {
	switch name {
	case ArrowTable, ArrowBatch, PolarsFrame, PandasFrame:
		return Frame
	case PandasSeries:
		return Series
	case ArrowChunked, ArrowArray, PolarsSeries, "pandas.index", "pandas.range_index", "pandas.multi_index",
		"pandas.datetimes", "pandas.periods", "pandas.nullable", "pandas.categorical", "pandas.intervals", "pandas.sparse",
		"pandas.strings", "pandas.arrow":
		return Column
	}
	return NoRows
}

// IsTable reports whether the values that have the name open as Arrow tables.
func IsTable(name string) bool { return FormOf(name) != NoRows || name == ArrowSchema }
