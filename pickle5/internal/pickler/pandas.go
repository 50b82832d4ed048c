package pickler

import (
	"math"
	"slices"
	"strings"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/pickle5/internal/pandas"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// These forms use pandas' constructors where those keep the value and its
// memory, and elsewhere what pandas 2 pickles, which later releases load.

var (
	na  = global{"pandas", "NA"}
	nan = math.Float64frombits(0x7ff8 << 48)
)

func pandasForm(x any) any {
	switch x := x.(type) {
	case value.Frame:
		return frame(want.Valid(x))
	case value.Series:
		return series(want.Valid(x))
	case value.Index:
		return index(want.Valid(x))
	case value.RangeIndex:
		want.Valid(x)
		return newIndex("RangeIndex", "start", x.Start, "stop", x.Stop, "step", x.Step, "name", x.Name)
	case value.MultiIndex:
		var codes list
		for _, t := range want.Valid(x).Codes {
			codes = append(codes, t)
		}
		return newIndex("MultiIndex", "levels", list(x.Levels), "codes", codes, "names", list(x.Names), "sortorder", x.SortOrder,
			"verify_integrity", false) // which would change the codes of missing labels
	case value.NA:
		return na
	case value.NaT:
		return global{"pandas", "NaT"}
	case value.Timestamp:
		return fn("pandas._libs.tslibs.timestamps", "_unpickle_timestamp", x.Value, nil, zoneFrom(x.Zone, x.Library), unit(x.Unit))
	case value.Timedelta:
		return fn("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle", x.Value, unit(x.Unit))
	case value.Period:
		return fn("pandas", "Period", nil, x.Freq, x.Ordinal)
	case value.Interval:
		return fn("pandas", "Interval", x.Left, x.Right, x.Closed)
	case value.Offset:
		want.That(pandas.IsOffset(x.Kind), "the offset's kind is not one of pandas'")
		c := fn("pandas.tseries.offsets", x.Kind, x.N, x.Normalize)
		c.kwargs = x.Options
		return c
	}
	return column(x)
}

func unit(name string) int {
	i := slices.Index(pandas.Units, name)
	want.That(i >= 0, "the unit is not s, ms, us or ns")
	return pandas.FirstUnit + i
}

func zoneFrom(z *value.Zone, library string) any {
	switch {
	case z == nil || library == "zoneinfo":
	case z.Key != "" && library == "pytz":
		return fn("pytz", "_p", z.Key)
	case z.Key != "" && library == "dateutil":
		return fn("dateutil.tz", "gettz", zoneKey(z))
	case z.Key != "":
		return fn("pandas._libs.tslibs.timezones", "maybe_get_tz", zoneKey(z))
	case library == "pytz" && z.Offset%60 == 0:
		return fn("pytz", "FixedOffset", z.Offset/60)
	case library == "dateutil" && *z == value.Zone{}:
		return fn("dateutil.tz", "tzutc")
	case library == "dateutil" && z.Label != "":
		return fn("dateutil.tz", "tzoffset", z.Label, timedelta(int64(z.Offset), 0))
	case library == "dateutil":
		return fn("dateutil.tz", "tzoffset", nil, timedelta(int64(z.Offset), 0))
	}
	return zoneOrNone(z)
}

// zoneKey expects a key that dateutil will not take for the path of any file.
func zoneKey(z *value.Zone) string {
	want.That(!strings.HasPrefix(z.Key, "dateutil/") && !strings.ContainsAny(z.Key, `.:\`) && z.Key[0] != '/', "a zone's key is not an IANA name")
	return z.Key
}

func newIndex(class string, keywords ...any) call {
	c := instance("pandas", class)
	c.kwargs = pairs(keywords...)
	return c
}

func index(ix value.Index) call {
	switch values := ix.Values.(type) {
	case value.Objects:
		return newIndex("Index", "data", values, "name", ix.Name, "copy", false, "dtype", "object", "tupleize_cols", false)
	case value.DatetimeColumn:
		if values.Freq != nil && values.Values != nil {
			class := "DatetimeIndex"
			if values.Values.DType().Kind() == tensor.KindTimedelta {
				class = "TimedeltaIndex"
			}
			return newIndex(class, "data", values, "name", ix.Name, "copy", false, "freq", values.Freq)
		}
	}
	return newIndex("Index", "data", ix.Values, "name", ix.Name, "copy", false)
}

func container(class, kind string, manager call, attrs value.Dict, unique bool, more ...any) call {
	state := []any{"_mgr", manager, "_typ", kind, "attrs", append(value.Dict{}, attrs...), "_flags", pairs("allows_duplicate_labels", !unique)}
	return instance("pandas", class).with(pairs(append(state, more...)...))
}

func span(start, stop any) call { return fn("builtins", "slice", start, stop, 1) }

func series(s value.Series) call {
	block := pairs("values", s.Values, "mgr_locs", span(0, fn("builtins", "len", s.Index)))
	state := pairs("0.14.1", pairs("axes", list{s.Index}, "blocks", list{block}))
	manager := instance("pandas.core.internals.managers", "SingleBlockManager").with(tuple{list{}, list{}, list{}, state})
	return container("Series", "series", manager, s.Attrs, s.Unique, "_metadata", tuple{"_name"}, "_name", s.Name)
}

func frame(f value.Frame) call {
	blocks, done := tuple{}, 0
	for _, b := range f.Blocks {
		width := pandas.Width(b)
		var placement any = span(done, done+width)
		if f.Positions != nil {
			placement = want.OK(tensor.New(f.Positions[done : done+width]))
		}
		blocks, done = append(blocks, fn("pandas._libs.internals", "_unpickle_block", asBlock(b), placement, 2)), done+width
	}
	manager := fn("pandas.core.internals.managers", "BlockManager", blocks, list{f.Columns, f.Index})
	return container("DataFrame", "dataframe", manager, f.Attrs, f.Unique, "_metadata", list{})
}

// asBlock gives two axes to the kinds of column that have them inside a frame.
func asBlock(x any) any {
	row := func(t *tensor.Tensor) *tensor.Tensor {
		want.That(t != nil, "a column's values are missing")
		if len(t.Shape()) != 1 {
			return t
		}
		return want.OK(t.Reshape(1, t.Len()))
	}
	switch c := x.(type) {
	case *tensor.Tensor:
		return row(c)
	case value.Objects:
		if len(c.Shape) == 1 {
			c.Shape = []int{1, len(c.Items)}
		}
		return c
	case value.DatetimeColumn:
		c.Values = row(c.Values)
		return datetimes(c)
	case value.PeriodColumn:
		c.Ordinals = row(c.Ordinals)
		return periods(c)
	}
	return x
}

func backed(class string, dtype, array any) call {
	return instance("pandas.arrays", class).with(tuple{dtype, array, dict{}})
}

func datetimes(c value.DatetimeColumn) call {
	want.That(c.Values != nil, "a column's values are missing")
	d := c.Values.DType()
	switch name, _ := d.Unit(); {
	case d.Kind() == tensor.KindTimedelta:
		return backed("TimedeltaArray", d, c.Values)
	case c.Zone != nil:
		zoned := instance("pandas", "DatetimeTZDtype").with(pairs("unit", name, "tz", zoneFrom(c.Zone, c.Library)))
		return backed("DatetimeArray", zoned, c.Values)
	}
	return backed("DatetimeArray", d, c.Values)
}

func periods(c value.PeriodColumn) call {
	return backed("PeriodArray", fn("pandas", "PeriodDtype", c.Freq), c.Ordinals)
}

func column(x any) any {
	switch c := x.(type) {
	case value.DatetimeColumn:
		return datetimes(want.Valid(c))
	case value.PeriodColumn:
		return periods(want.Valid(c))
	case value.NullableColumn:
		want.Valid(c)
		class, ok := map[tensor.Kind]string{tensor.KindBool: "BooleanArray", tensor.KindFloat: "FloatingArray"}[c.Values.DType().Kind()]
		if !ok {
			class = "IntegerArray"
		}
		return fn("pandas.arrays", class, c.Values, c.Mask)
	case value.CategoricalColumn:
		dtype := instance("pandas", "CategoricalDtype").with(pairs("categories", want.Valid(c).Categories, "ordered", c.Ordered))
		return backed("Categorical", dtype, c.Codes)
	case value.IntervalColumn:
		return fn("pandas.arrays", "IntervalArray.from_arrays", want.Valid(c).Left, c.Right, c.Closed)
	case value.SparseColumn:
		return sparseColumn(want.Valid(c))
	case value.StringColumn:
		return stringColumn(want.Valid(c))
	case value.ArrowColumn:
		return fn("pandas.arrays", "ArrowExtensionArray", want.Valid(c).Values)
	}
	return nil
}

func sparseColumn(c value.SparseColumn) call {
	want.That(c.Positions != nil, "a sparse column's positions are missing")
	positions := want.OK(tensor.Values[int32](c.Positions))
	places := fn("pandas._libs.sparse", "IntIndex", c.Length, want.OK(tensor.New(positions)))
	if c.Kind == "block" {
		var starts, lengths []int32
		for i, at := range positions {
			if i == 0 || at != positions[i-1]+1 {
				starts, lengths = append(starts, at), append(lengths, 0)
			}
			lengths[len(lengths)-1]++
		}
		places = fn("pandas._libs.sparse", "BlockIndex", c.Length, want.OK(tensor.New(starts)), want.OK(tensor.New(lengths)))
	}
	elements := objectDType
	if t, ok := c.Values.(*tensor.Tensor); ok && t != nil {
		elements = dtype(t.DType())
	}
	d := instance("pandas", "SparseDtype").with(pairs("_dtype", elements, "_fill_value", c.Fill))
	return instance("pandas.arrays", "SparseArray").with(pairs("_sparse_index", places, "_sparse_values", c.Values, "_dtype", d))
}

func stringColumn(c value.StringColumn) call {
	dtype, missing := fn("pandas", "StringDtype", "pyarrow"), any(value.NA{})
	if c.Missing == "nan" {
		dtype.args, missing = append(dtype.args, nan), nan
	}
	if c.Values == nil { // offsets and data
		t := want.OK(table.From(decode.ValueOf(c)))
		defer t.Release()
		c.Values = want.OK(table.Pack(t.Column(0).Data()))
	}
	values, ok := c.Values.(value.Objects)
	if !ok {
		a := want.As[value.Arrow](c.Values, "a string column's values")
		return fn("pandas", "StringDtype.__from_arrow__", dtype, a)
	}
	dtype.args[0], values.Items = "python", filled(values.Items, missing)
	return backed("StringArray", dtype, values)
}
