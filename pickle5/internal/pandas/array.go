package pandas

import (
	"math"
	"slices"
	"strings"

	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/pickle5/internal/stdlib"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// backed reads the state of an array that wraps one ndarray.
func backed(m *vm.Machine, o *vm.Object) (dtype, array any, attrs *vm.Object) {
	state, ok := o.State.(value.Tuple)
	if !ok || len(state) == 1 { // before 1.3
		attrs = own(m, o)
		return want.Attr(attrs, "_dtype"), want.Attr(attrs, "_ndarray", "_data", "_codes"), attrs
	}
	want.Items(state, 2, 3, "the state")
	if attrs = new(vm.Object); len(state) == 3 {
		attrs = attributes(m, state[2], "the state")
	}
	return state[0], state[1], attrs
}

// own returns the attributes of o, which Cython wraps in a tuple.
func own(m *vm.Machine, o *vm.Object) *vm.Object {
	if state, ok := o.State.(value.Tuple); ok && len(state) == 1 {
		return attributes(m, state[0], "the state")
	}
	return o
}

func zoned(t *tensor.Tensor, tz any) value.DatetimeColumn {
	kind := t.DType().Kind()
	want.That(kind == tensor.KindDatetime || kind == tensor.KindTimedelta, "the values are not times")
	c := value.DatetimeColumn{Values: t}
	c.Zone, c.Library = stdlib.Zone(tz)
	return c
}

// datetimes have two axes in a frame's block. A column has one, so those with no
// zone are then a plain tensor.
func datetimes(m *vm.Machine, o *vm.Object) any {
	dtype, array, attrs := backed(m, o)
	var tz any
	if _, naive := dtype.(tensor.DType); !naive {
		tz = want.Attr(object(dtype, "the dtype", "DatetimeTZDtype"), "tz", "_tz")
		want.That(tz != nil, "the zone is missing")
	}
	c := zoned(want.As[*tensor.Tensor](array, "the values"), tz)
	switch {
	case len(c.Values.Shape()) == 1:
		c.Freq = keep(m, want.Attr(attrs, "_freq"))
	case tz == nil:
		return c.Values
	default:
		c.Values = vector(c.Values, "a column")
	}
	return c
}

func periods(m *vm.Machine, o *vm.Object) any {
	dtype, array, _ := backed(m, o)
	d := object(dtype, "the dtype", "PeriodDtype")
	freq := want.Attr(d, "freq", "_freq")
	if len(d.Args) > 0 {
		freq = d.Args[0]
	}
	if _, ok := freq.(string); ok {
		freq = periodFreq(want.Text(freq, "the frequency"))
	}
	want.That(freq != nil, "the frequency is missing")
	return want.Valid(value.PeriodColumn{Ordinals: vector(array, "the ordinals"), Freq: keep(m, freq)})
}

// periodFreq returns the frequency in a dtype's name, as pandas 2.2 and later spell it.
func periodFreq(name string) string {
	name = strings.TrimSuffix(strings.TrimPrefix(name, "period["), "]")
	unit := strings.TrimLeft(name, "0123456789")
	count := name[:len(name)-len(unit)]
	if now, ok := map[string]string{"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}[unit]; ok {
		return count + now
	}
	if month, ok := strings.CutPrefix(unit, "A-"); ok {
		return count + "Y-" + month
	}
	return name
}

func categorical(m *vm.Machine, o *vm.Object) any {
	dtype, codes, holder := backed(m, o)
	if dtype != nil {
		holder = object(dtype, "the dtype", "CategoricalDtype")
	}
	categories := want.Attr(holder, "categories", "_categories")
	want.That(categories != nil, "the categories are missing")
	ordered := want.Bool(want.Attr(holder, "ordered", "_ordered"), "ordered")
	return want.Valid(value.CategoricalColumn{Codes: vector(codes, "the codes"), Categories: categories, Ordered: ordered})
}

func wrapped(m *vm.Machine, o *vm.Object) any {
	_, array, _ := backed(m, o)
	want.That(array != nil, "the values are missing")
	return array
}

func nullable(_ *vm.Machine, o *vm.Object) any {
	parts := o.Args
	if o.Built {
		parts = []any{want.Attr(o, "_data"), want.Attr(o, "_mask")}
	}
	c := value.NullableColumn{Values: vector(want.At(parts, 0), "the values"), Mask: vector(want.At(parts, 1), "the mask")}
	return want.Valid(c)
}

func intervals(m *vm.Machine, o *vm.Object) any {
	attrs := own(m, o)
	closed := want.Attr(attrs, "_closed")
	if closed == nil {
		closed = want.Attr(object(want.Attr(attrs, "_dtype"), "the dtype", "IntervalDtype"), "closed", "_closed")
	}
	return newIntervals(m, want.Attr(attrs, "_left"), want.Attr(attrs, "_right"), closed)
}

func intervalsFromArrays(m *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 3, 3)
	return newIntervals(m, args[0], args[1], args[2])
}

func newIntervals(m *vm.Machine, left, right, closed any) value.IntervalColumn {
	end := func(x any) any {
		if r, ok := x.(value.RangeIndex); ok {
			x = spelledOut(m, r)
		}
		if c, ok := labels(x).(value.DatetimeColumn); ok {
			c.Freq = nil
			x = c
		}
		want.That(x != nil, "an end is missing")
		return column(m, x)
	}
	return want.Valid(value.IntervalColumn{Left: end(left), Right: end(right), Closed: side(closed)})
}

func spelledOut(m *vm.Machine, r value.RangeIndex) *tensor.Tensor {
	ends := want.Make[int64](m, r.Len(), 8)
	for i := range ends {
		ends[i] = r.Start + int64(i)*r.Step
	}
	return want.OK(tensor.New(ends))
}

func side(closed any) string {
	if closed == nil {
		return "right"
	}
	s := want.Text(closed, "the closed side")
	want.That(slices.Contains([]string{"left", "right", "both", "neither"}, s), "the closed side is unknown")
	return s
}

func sparse(m *vm.Machine, o *vm.Object) any {
	index := object(want.Attr(o, "_sparse_index"), "the sparse index", "IntIndex", "BlockIndex")
	args := want.Args(index, 2, 3)
	c := value.SparseColumn{
		Length: want.Int64(args[0], "the length"), Positions: vector(args[1], "the positions"), Kind: "integer",
		Values: want.Attr(o, "_sparse_values"),
		Fill:   keep(m, want.Attr(object(want.Attr(o, "_dtype"), "the dtype", "SparseDtype"), "_fill_value")),
	}
	if index.Global().Name == "BlockIndex" {
		starts, lengths := integers(m, args[1], "the blocks' starts"), integers(m, want.At(args, 2), "the blocks' lengths")
		want.That(len(starts) == len(lengths), "the blocks' starts and lengths differ in number")
		var positions []int32
		for i, start := range starts {
			want.That(start >= 0 && lengths[i] >= 0 && lengths[i] <= math.MaxInt32-start, "a block is out of range")
			m.Spend(16 * lengths[i])
			for at := range lengths[i] {
				positions = append(positions, int32(start+at))
			}
		}
		c.Positions, c.Kind = want.OK(tensor.New(positions)), "block"
	}
	return want.Valid(c)
}

// missing returns how a string dtype shows a missing string.
func missing(dtype any) string {
	d := object(dtype, "the dtype", "StringDtype")
	if _, nan := want.At(d.Args, 1).(float64); nan || want.Attr(d, "storage") == "pyarrow_numpy" {
		return "nan"
	}
	return "NA"
}

func pythonStrings(m *vm.Machine, o *vm.Object) any {
	dtype, array, _ := backed(m, o)
	values := want.As[value.Objects](array, "the strings")
	values.Items = slices.Clone(want.List(m, values.Items, "the strings"))
	for i, item := range values.Items {
		if _, ok := item.(string); !ok {
			values.Items[i] = nil
		}
	}
	return want.Valid(value.StringColumn{Values: values, Missing: missing(dtype)})
}

func arrowValues(m *vm.Machine, x any) value.Arrow {
	values := want.As[value.Arrow](m.Resolve(x), "the Arrow data")
	want.That(values.Name == names.ArrowArray || values.Name == names.ArrowChunked, "the Arrow data is not a column")
	values.Name = names.ArrowChunked
	return values
}

func arrowStrings(m *vm.Machine, o *vm.Object) any {
	return value.StringColumn{Values: arrowValues(m, want.Attr(o, "_pa_array", "_data")), Missing: missing(want.Attr(o, "_dtype"))}
}

func stringsFromArrow(m *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 2, 2)
	return value.StringColumn{Values: arrowValues(m, args[1]), Missing: missing(args[0])}
}

func arrowColumn(m *vm.Machine, o *vm.Object) any {
	if o.Built {
		return value.ArrowColumn{Values: arrowValues(m, want.Attr(o, "_pa_array", "_data"))}
	}
	return value.ArrowColumn{Values: arrowValues(m, want.Args(o, 1, 1)[0])}
}
