package table

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/google/uuid"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// itemCost is the size of an any.
const itemCost = 16

// A kind is the Arrow type of one Python object, as far as that can be told
// without the objects inside it.
type kind struct {
	id   arrow.Type
	unit arrow.TimeUnit
	zone string
}

// objects returns a column of Python objects. Those of one kind give that type,
// and mixed ones a union.
func (o *opener) objects(items []any, depth int) (arrow.ArrayData, error) {
	if depth > maxNesting {
		return nil, errNesting
	}
	if err := o.budget.SpendEach(len(items), itemCost); err != nil {
		return nil, err
	}
	// pandas marks a gap among other objects with NaN.
	floats := !slices.ContainsFunc(items, func(x any) bool { _, ok := x.(float64); return !ok && !isMissing(x) })
	var kinds []kind
	groups, codes, offsets := [][]any{nil}, make([]int8, len(items)), make([]int32, len(items))
	for row, item := range items {
		k, x, err := o.classify(item)
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", row, err)
		}
		code := 0
		if !floats && isNaN(item) {
			x = nil
		} else if x != nil {
			if code = slices.Index(kinds, k); code < 0 {
				if code, kinds = len(kinds), append(kinds, k); code > math.MaxInt8 {
					return nil, fmt.Errorf("row %d: more types than an Arrow union can have", row)
				} else if code > 0 {
					groups = append(groups, nil)
				}
			}
		}
		codes[row], offsets[row], groups[code] = int8(code), int32(len(groups[code])), append(groups[code], x)
	}
	if len(kinds) == 0 {
		return array.NewNull(len(items)).Data(), nil
	}
	fields, children, ids := make([]arrow.Field, len(kinds)), make([]arrow.ArrayData, len(kinds)), make([]int8, len(kinds))
	for i, k := range kinds {
		var err error
		if children[i], err = o.build(k, groups[i], depth); err != nil {
			return nil, err
		}
		fields[i], ids[i] = arrow.Field{Name: children[i].DataType().Name(), Type: children[i].DataType(), Nullable: true}, int8(i)
	}
	if len(kinds) == 1 {
		return children[0], nil
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(mem.Bytes(codes)), memory.NewBufferBytes(mem.Bytes(offsets))}
	return array.NewData(arrow.DenseUnionOf(fields, ids), len(items), buffers, children, 0, 0), nil
}

func isMissing(x any) bool {
	switch x.(type) {
	case nil, value.NA, value.NaT:
		return true
	}
	return false
}

func isNaN(x any) bool {
	f, ok := x.(float64)
	return ok && math.IsNaN(f)
}

// classify returns an object's kind, and the object in the form that build takes:
// an int64 for every kind of time.
func (o *opener) classify(item any) (k kind, x any, err error) {
	switch item := item.(type) {
	case nil, value.NA, value.NaT:
		return k, nil, nil
	case bool:
		return kind{id: arrow.BOOL}, item, nil
	case int64:
		return kind{id: arrow.INT64}, item, nil
	case uint64:
		return kind{id: arrow.UINT64}, int64(item), nil
	case float64:
		return kind{id: arrow.FLOAT64}, int64(math.Float64bits(item)), nil
	case string:
		return kind{id: arrow.LARGE_STRING}, mem.StringBytes(item), nil
	case []byte:
		return kind{id: arrow.LARGE_BINARY}, item, nil
	case value.Decimal, *big.Int, uuid.UUID:
		return o.classify(fmt.Sprint(item))
	case value.Scalar:
		if x, err = scalarItem(item); err != nil {
			return k, nil, err
		}
		return o.classify(x)
	case *tensor.Tensor:
		if len(item.Shape()) == 0 {
			if x, err = item.At(); err != nil {
				return k, nil, err
			}
			return o.classify(x)
		}
		x, err = o.elements(item)
		return kind{id: arrow.LARGE_LIST}, x, err
	case value.Objects:
		if len(item.Shape) == 1 {
			return kind{id: arrow.LARGE_LIST}, item.Items, nil
		}
	case []any:
		return kind{id: arrow.LARGE_LIST}, item, nil
	case value.Tuple:
		return kind{id: arrow.LARGE_LIST}, []any(item), nil
	case value.Set:
		return kind{id: arrow.LARGE_LIST}, []any(item), nil
	case value.FrozenSet:
		return kind{id: arrow.LARGE_LIST}, []any(item), nil
	case value.Dict:
		return kind{id: arrow.MAP}, item, nil
	case value.OrderedDict:
		return kind{id: arrow.MAP}, value.Dict(item), nil
	}
	return classifyTime(item)
}

func classifyTime(item any) (k kind, count any, err error) {
	unit := func(name string) arrow.TimeUnit { return arrow.TimeUnit(slices.Index(units, name)) }
	switch item := item.(type) {
	case value.Date:
		return kind{id: arrow.DATE32}, item.Instant().Unix() / 86400, nil
	case value.Time:
		if item.Zone == nil {
			return kind{id: arrow.TIME64}, int64((item.Hour*60+item.Minute)*60+item.Second)*1e9 + int64(item.Nanosecond), nil
		}
	case value.DateTime:
		return instant(item.Instant(), item.Time.Zone != nil)
	case time.Time:
		return instant(item, true)
	case time.Duration:
		return kind{id: arrow.DURATION, unit: arrow.Nanosecond}, int64(item), nil
	case value.Timestamp:
		if unit(item.Unit) >= 0 {
			return kind{arrow.TIMESTAMP, unit(item.Unit), zoneName(item.Zone)}, item.Value, nil
		}
	case value.Timedelta:
		if unit(item.Unit) >= 0 {
			return kind{id: arrow.DURATION, unit: unit(item.Unit)}, item.Value, nil
		}
	case value.Named:
		return k, nil, fmt.Errorf("a %.80q has no Arrow type: unmarshal into a value.Frame instead", item.Name)
	}
	return k, nil, fmt.Errorf("this %T has no Arrow type: unmarshal into a value.Frame instead", item)
}

// instant counts in microseconds, as Python does, unless t is finer.
func instant(t time.Time, zoned bool) (k kind, count any, err error) {
	k, count = kind{id: arrow.TIMESTAMP, unit: arrow.Microsecond}, t.UnixMicro()
	if zoned {
		k.zone = "UTC"
	}
	if t.Nanosecond()%1000 != 0 {
		if k.unit, count = arrow.Nanosecond, t.UnixNano(); !time.Unix(0, t.UnixNano()).Equal(t) {
			err = fmt.Errorf("%v has no Arrow type", t)
		}
	}
	return k, count, err
}

// scalarItem returns a numpy scalar as a plain value.
func scalarItem(s value.Scalar) (any, error) {
	t, err := s.Tensor()
	if err != nil {
		return nil, err
	}
	x, err := t.At()
	switch x := x.(type) {
	case time.Time:
		return wallClock(x), nil
	case uint64:
		if x <= math.MaxInt64 {
			return int64(x), nil
		}
	}
	return x, err
}

// elements returns the items along a tensor's first axis.
func (o *opener) elements(t *tensor.Tensor) (items []any, err error) {
	items, err = format.Make[any](o.budget, t.Shape()[0], uintptr(itemCost+t.DType().Size()))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(items) && err == nil; i++ {
		if len(t.Shape()) == 1 {
			items[i], err = t.At(i)
		} else {
			items[i], err = t.Index(i)
		}
	}
	return items, err
}

// build returns an array of objects of one kind, and nils.
func (o *opener) build(k kind, items []any, depth int) (data arrow.ArrayData, err error) {
	switch k.id {
	case arrow.BOOL:
		data = flat(arrow.FixedWidthTypes.Boolean, len(items), bitmap(len(items), func(i int) bool { return items[i] == true }))
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		data, err = o.buildText(k, items)
	case arrow.LARGE_LIST:
		data, err = o.buildLists(items, depth)
	case arrow.MAP:
		data, err = o.buildMaps(items, depth)
	case arrow.DATE32:
		data = buildNumbers[int32](arrow.FixedWidthTypes.Date32, items)
	default:
		data = buildNumbers[int64](map[arrow.Type]arrow.DataType{
			arrow.INT64:     arrow.PrimitiveTypes.Int64,
			arrow.UINT64:    arrow.PrimitiveTypes.Uint64,
			arrow.FLOAT64:   arrow.PrimitiveTypes.Float64,
			arrow.TIME64:    arrow.FixedWidthTypes.Time64ns,
			arrow.DURATION:  &arrow.DurationType{Unit: k.unit},
			arrow.TIMESTAMP: &arrow.TimestampType{Unit: k.unit, TimeZone: k.zone},
		}[k.id], items)
	}
	if err != nil {
		return nil, err
	}
	return withNulls(data, func(i int) bool { return items[i] == nil }), nil
}

func buildNumbers[T int32 | int64](dt arrow.DataType, items []any) arrow.ArrayData {
	xs := make([]T, len(items))
	for i, item := range items {
		x, _ := item.(int64)
		xs[i] = T(x)
	}
	return flat(dt, len(xs), mem.Bytes(xs))
}

// join returns the slices among items end to end, and Arrow's offsets into that.
func join[S ~[]E, E any, T int32 | int64](o *opener, items []any, size uintptr) (S, *memory.Buffer, error) {
	offsets := make([]T, 1, len(items)+1)
	for i, item := range items {
		part, _ := item.(S)
		if err := o.budget.SpendEach(len(part), size); err != nil {
			return nil, nil, err
		}
		if offsets = append(offsets, offsets[i]+T(len(part))); offsets[i+1] < 0 {
			return nil, nil, fmt.Errorf("row %d: more items than Arrow's offsets can count", i)
		}
	}
	all := make(S, 0, offsets[len(items)])
	for _, item := range items {
		part, _ := item.(S)
		all = append(all, part...)
	}
	return all, memory.NewBufferBytes(mem.Bytes(offsets)), nil
}

func (o *opener) buildText(k kind, items []any) (arrow.ArrayData, error) {
	var size int64
	for _, item := range items {
		text, _ := item.([]byte)
		size += int64(len(text))
	}
	if size > o.budget.Left()/4 { // only repeats can come to this much
		return o.buildViews(k, items)
	}
	chars, offsets, err := join[[]byte, byte, int64](o, items, 1)
	dt := arrow.BinaryTypes.LargeBinary
	if k.id == arrow.LARGE_STRING {
		dt = arrow.BinaryTypes.LargeString
	}
	return array.NewData(dt, len(items), []*memory.Buffer{nil, offsets, memory.NewBufferBytes(chars)}, nil, 0, 0), err
}

// buildViews returns texts as views, so that rows which share their bytes still do.
func (o *opener) buildViews(k kind, items []any) (arrow.ArrayData, error) {
	views, seen := make([]arrow.ViewHeader, len(items)), map[place]int{}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(mem.Bytes(views)), nil}
	var chars []byte
	for row, item := range items {
		text, _ := item.([]byte)
		if earlier, ok := seen[placeOf(text)]; ok {
			views[row] = views[earlier]
			continue
		}
		if len(text) > math.MaxInt32 {
			return nil, fmt.Errorf("row %d is too long for an Arrow view", row)
		}
		if views[row].SetBytes(text); arrow.IsViewInline(len(text)) {
			continue
		}
		if err := o.budget.Spend(int64(len(text))); err != nil {
			return nil, err
		}
		if len(text) > math.MaxInt32-len(chars) {
			buffers[len(buffers)-1] = memory.NewBufferBytes(chars)
			buffers, chars = append(buffers, nil), nil
		}
		views[row].SetIndexOffset(int32(len(buffers)-3), int32(len(chars)))
		chars, seen[placeOf(text)] = append(chars, text...), row
	}
	buffers[len(buffers)-1] = memory.NewBufferBytes(chars)
	dt := arrow.BinaryTypes.BinaryView
	if k.id == arrow.LARGE_STRING {
		dt = arrow.BinaryTypes.StringView
	}
	return array.NewData(dt, len(items), buffers, nil, 0, 0), nil
}

// A place tells bytes apart by where they are.
type place struct {
	address uintptr
	size    int
}

func placeOf(b []byte) place { return place{mem.Address(b), len(b)} }

func (o *opener) buildLists(items []any, depth int) (arrow.ArrayData, error) {
	all, offsets, err := join[[]any, any, int64](o, items, itemCost)
	if err != nil {
		return nil, err
	}
	child, err := o.objects(all, depth+2)
	if err != nil {
		return nil, err
	}
	dt := arrow.LargeListOf(child.DataType())
	return array.NewData(dt, len(items), []*memory.Buffer{nil, offsets}, []arrow.ArrayData{child}, 0, 0), nil
}

func (o *opener) buildMaps(items []any, depth int) (arrow.ArrayData, error) {
	all, offsets, err := join[value.Dict, value.Item, int32](o, items, 4*itemCost)
	if err != nil {
		return nil, err
	}
	var sides [2][]any
	for _, item := range all {
		sides[0], sides[1] = append(sides[0], item.Key), append(sides[1], item.Value)
	}
	var children [2]arrow.ArrayData
	for i, side := range sides {
		if children[i], err = o.objects(side, depth+3); err != nil {
			return nil, err
		}
	}
	entries, _ := pair("key", children[0], "value", children[1])
	var dt arrow.DataType = arrow.ListOf(entries.DataType()) // a map's keys cannot be null
	if keys := children[0]; keys.NullN() == 0 && keys.DataType().ID() != arrow.NULL {
		m := arrow.MapOf(keys.DataType(), children[1].DataType())
		dt, entries = m, array.NewData(m.Elem(), len(all), []*memory.Buffer{nil}, children[:], 0, 0)
	}
	return array.NewData(dt, len(items), []*memory.Buffer{nil, offsets}, []arrow.ArrayData{entries}, 0, 0), nil
}
