package arrow

import (
	"encoding/json"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/value"
)

var aliases = map[string]arrow.DataType{
	"null": arrow.Null, "bool": arrow.FixedWidthTypes.Boolean,
	"int8": arrow.PrimitiveTypes.Int8, "int16": arrow.PrimitiveTypes.Int16,
	"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64,
	"uint8": arrow.PrimitiveTypes.Uint8, "uint16": arrow.PrimitiveTypes.Uint16,
	"uint32": arrow.PrimitiveTypes.Uint32, "uint64": arrow.PrimitiveTypes.Uint64,
	"halffloat": arrow.FixedWidthTypes.Float16, "float": arrow.PrimitiveTypes.Float32, "double": arrow.PrimitiveTypes.Float64,
	"string": arrow.BinaryTypes.String, "large_string": arrow.BinaryTypes.LargeString, "string_view": arrow.BinaryTypes.StringView,
	"binary": arrow.BinaryTypes.Binary, "large_binary": arrow.BinaryTypes.LargeBinary, "binary_view": arrow.BinaryTypes.BinaryView,
	"date32[day]": arrow.FixedWidthTypes.Date32, "date64[ms]": arrow.FixedWidthTypes.Date64,
	"time32[s]": arrow.FixedWidthTypes.Time32s, "time32[ms]": arrow.FixedWidthTypes.Time32ms,
	"time64[us]": arrow.FixedWidthTypes.Time64us, "time64[ns]": arrow.FixedWidthTypes.Time64ns,
	"duration[s]": arrow.FixedWidthTypes.Duration_s, "duration[ms]": arrow.FixedWidthTypes.Duration_ms,
	"duration[us]": arrow.FixedWidthTypes.Duration_us, "duration[ns]": arrow.FixedWidthTypes.Duration_ns,
	"month_day_nano_interval": arrow.FixedWidthTypes.MonthDayNanoInterval,
}

var (
	units    = map[string]arrow.TimeUnit{"s": arrow.Second, "ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond}
	modes    = map[string]arrow.UnionMode{"sparse": arrow.SparseMode, "dense": arrow.DenseMode}
	decimals = map[string]arrow.Type{
		"decimal32": arrow.DECIMAL32, "decimal64": arrow.DECIMAL64, "decimal128": arrow.DECIMAL128, "decimal256": arrow.DECIMAL256,
	}
	// A pickle names an extension type's class, and only the class knows the type's name.
	pandasExtensions = map[string]string{"ArrowPeriodType": "pandas.period", "ArrowIntervalType": "pandas.interval"}
)

func lookUp[T any](known map[string]T, x any, what string) T {
	name := want.Text(x, what)
	found, ok := known[name]
	if !ok {
		panic(want.Refuse("%s is %.40q, which is not supported", what, name))
	}
	return found
}

func int32Of(x any, what string) int32 {
	n := want.Int64(x, what)
	want.That(math.MinInt32 <= n && n <= math.MaxInt32, what+" is out of range")
	return int32(n)
}

// text expects a string or bytes of any length.
func (r reader) text(x any, what string) string {
	if b, ok := x.([]byte); ok {
		r.m.Spend(int64(len(b)))
		return string(b)
	}
	s := want.As[string](x, what)
	r.m.Spend(int64(len(s)))
	return s
}

func (r reader) schema(x any) *arrow.Schema {
	args := call(x, "schema", 1, 2)
	metadata := r.metadata(arrow.Metadata{}, want.At(args, 1))
	return arrow.NewSchema(r.fields(args[0]), &metadata)
}

// metadata adds a dict, or None, to base.
func (r reader) metadata(base arrow.Metadata, x any) arrow.Metadata {
	if x == nil {
		return base
	}
	keys, values := base.Keys(), base.Values()
	for _, item := range want.As[value.Dict](x, "the metadata") {
		r.m.Spend(nodeCost)
		keys, values = append(keys, r.text(item.Key, "a metadata key")), append(values, r.text(item.Value, "a metadata value"))
	}
	return arrow.NewMetadata(keys, values)
}

func (r reader) fields(x any) (fields []arrow.Field) {
	for _, item := range want.List(r.m, x, "the fields") {
		fields = append(fields, r.field(item, ""))
	}
	return fields
}

// field reads a field, or a bare type, which gets that name.
func (r reader) field(x any, name string) arrow.Field {
	if o, _ := x.(*vm.Object); !o.Is(module, "field") {
		f := r.dataType(x)
		f.Name = name
		return f
	}
	args := call(x, "field", 4, 4)
	f := r.dataType(args[1])
	return arrow.Field{Name: r.text(args[0], "a name"), Type: f.Type, Nullable: want.Bool(args[2], "nullable"), Metadata: r.metadata(f.Metadata, args[3])}
}

// dataType reads a type as a field without a name. An extension type is its
// storage type and the field's metadata, as in an IPC stream.
func (r reader) dataType(x any) arrow.Field {
	r = r.deeper()
	o := want.As[*vm.Object](x, "a type")
	storage, name, metadata := r.extension(o)
	if storage == nil {
		return arrow.Field{Type: r.plainType(o), Nullable: true}
	}
	keys := []string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}
	return arrow.Field{Type: storage, Nullable: true, Metadata: arrow.NewMetadata(keys, []string{name, metadata})}
}

// bareType reads a type that has no field of its own.
func (r reader) bareType(x any) arrow.DataType {
	f := r.dataType(x)
	want.That(!f.HasMetadata(), "an extension type stands where IPC has no place for one")
	return f.Type
}

func (r reader) extension(o *vm.Object) (storage arrow.DataType, name, metadata string) {
	at := func(i int) any { return want.At(o.Args, i) }
	if class, ok := extensionClass(o); ok {
		if name = pandasExtensions[class.Name]; name == "" || !class.In("pandas") {
			name = names.InertPrefix + r.text(class.String(), "a class")
		}
		return r.bareType(at(0)), name, r.text(at(1), "an extension's metadata")
	}
	switch {
	case o.Is(module, "uuid"):
		return &arrow.FixedSizeBinaryType{ByteWidth: 16}, "arrow.uuid", ""
	case o.Is(module, "bool8"):
		return arrow.PrimitiveTypes.Int8, "arrow.bool8", ""
	case o.Is(module, "json_"):
		return r.bareType(at(0)), "arrow.json", ""
	case o.Is(module, "opaque"):
		fields := map[string]string{"type_name": r.text(at(1), "a name"), "vendor_name": r.text(at(2), "a vendor")}
		return r.bareType(at(0)), "arrow.opaque", string(want.OK(json.Marshal(fields)))
	case o.Is(module, "fixed_shape_tensor"):
		size, metadata := r.tensorShape(at(1), at(2), at(3))
		return arrow.FixedSizeListOfField(size, r.field(at(0), "item")), "arrow.fixed_shape_tensor", metadata
	}
	return nil, "", ""
}

// extensionClass returns the class in getattr(class, "__arrow_ext_deserialize__")(...).
func extensionClass(o *vm.Object) (*vm.Global, bool) {
	method, _ := o.Class.(*vm.Object)
	if !method.Is("builtins", "getattr") || want.At(method.Args, 1) != "__arrow_ext_deserialize__" {
		return nil, false
	}
	class, ok := method.Args[0].(*vm.Global)
	return class, ok
}

func (r reader) tensorShape(shape, names, permutation any) (size int32, metadata string) {
	var fields struct {
		Shape       []int    `json:"shape"`
		Permutation []int    `json:"permutation,omitempty"`
		Names       []string `json:"dim_names,omitempty"`
	}
	fields.Shape = want.Ints(shape, "the shape")
	count := 1.0
	for _, n := range fields.Shape {
		count *= float64(n)
		want.That(n >= 0 && count <= math.MaxInt32, "the shape is out of range")
	}
	if permutation != nil {
		fields.Permutation = want.Ints(permutation, "the permutation")
	}
	if names != nil {
		for _, name := range want.List(r.m, names, "the axes' names") {
			fields.Names = append(fields.Names, r.text(name, "a name"))
		}
	}
	return int32(count), string(want.OK(json.Marshal(fields)))
}

func (r reader) plainType(o *vm.Object) arrow.DataType {
	at := func(i int) any { return want.At(o.Args, i) }
	if !o.Global().In(module) {
		panic(want.Unexpected(o, "a type"))
	}
	switch name := o.Global().Name; name {
	case "type_for_alias":
		return lookUp(aliases, at(0), "a type")
	case "timestamp":
		t := &arrow.TimestampType{Unit: lookUp(units, at(0), "a unit")}
		if at(1) != nil {
			t.TimeZone = r.text(at(1), "a time zone")
		}
		return t
	case "binary":
		width := int32Of(at(0), "the width")
		want.That(width >= 0, "the width is negative")
		return &arrow.FixedSizeBinaryType{ByteWidth: int(width)}
	case "decimal32", "decimal64", "decimal128", "decimal256":
		return want.OK(arrow.NewDecimalType(decimals[name], int32Of(at(0), "the precision"), int32Of(at(1), "the scale")))
	case "list_":
		if at(1) != nil {
			return arrow.FixedSizeListOfField(int32Of(at(1), "the size"), r.field(at(0), "item"))
		}
		return arrow.ListOfField(r.field(at(0), "item"))
	case "large_list":
		return arrow.LargeListOfField(r.field(at(0), "item"))
	case "list_view":
		return arrow.ListViewOfField(r.field(at(0), "item"))
	case "large_list_view":
		return arrow.LargeListViewOfField(r.field(at(0), "item"))
	case "struct":
		return arrow.StructOf(r.fields(at(0))...)
	case "map_":
		key := r.field(at(0), "key")
		key.Nullable = false
		t := arrow.MapOfFields(key, r.field(at(1), "value"))
		t.KeysSorted = want.Bool(at(2), "keys_sorted")
		return t
	case "union":
		var codes []arrow.UnionTypeCode
		for _, x := range want.Items(at(2), 0, 128, "the type codes") {
			code := want.Int(x, "a type code")
			want.That(0 <= code && code <= math.MaxInt8, "a type code is out of range")
			codes = append(codes, arrow.UnionTypeCode(code))
		}
		return arrow.UnionOf(lookUp(modes, at(1), "a union's mode"), r.fields(at(0)), codes)
	case "dictionary":
		return &arrow.DictionaryType{IndexType: r.bareType(at(0)), ValueType: r.bareType(at(1)), Ordered: want.Bool(at(2), "ordered")}
	case "run_end_encoded":
		return arrow.RunEndEncodedOf(r.bareType(at(0)), r.bareType(at(1)))
	}
	panic(want.Refuse("the Arrow type %.40q is not supported", o.Global().Name))
}
