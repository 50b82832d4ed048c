package decode_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/option"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func parse(v any, opts ...decode.Option) decode.Value {
	return decode.Parse(Must(encode.Marshal(v)), opts...)
}

type (
	length  int
	foreign struct{ text string }
	colour  struct{ R uint8 }
	xy      struct {
		X    int64
		Pair []float64
	}
)

func (l *length) UnmarshalOffband(v decode.Value) error {
	n, err := v.Len()
	*l = length(n)
	return err
}

func init() {
	value.Register[colour]("test.colour")
	decode.Register(func(v decode.Value) (*foreign, error) {
		text, err := v.Text()
		return &foreign{text}, err
	})
}

var (
	grid    = Must(tensor.New([]int32{0, 1, 2, 3, 4, 5}, 2, 3))
	fortran = Must(grid.Transpose())
	moment  = time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC)
	id      = uuid.MustParse("01234567-89ab-cdef-0123-456789abcdef")
)

func recordTensor() *tensor.Tensor {
	d := Must(tensor.NewRecord([]tensor.Field{
		{Name: "x", DType: tensor.Int16.WithByteOrder(true)}, {Name: "pair", DType: tensor.Uint8, Offset: 2, Shape: []int{2}},
		{Name: "other", DType: tensor.Uint8, Offset: 4},
	}, 5, false))
	return Must(tensor.FromBytes([]byte{1, 0, 2, 3, 9, 0, 1, 4, 5, 9}, d, []int{2}, tensor.C))
}

// eachWay reads in alone, as the rows of a column, and as a Go value.
func eachWay(t *testing.T, in any, like reflect.Type, check func(got any, err error)) {
	t.Helper()
	for _, v := range []decode.Value{parse(in), decode.ValueOf(in)} {
		got := reflect.New(like)
		err := v.Unmarshal(got.Interface())
		check(got.Elem().Interface(), err)
	}
	rows := reflect.ValueOf(make([]any, 64))
	if in != nil {
		rows = reflect.MakeSlice(reflect.SliceOf(reflect.TypeOf(in)), 64, 64)
		for i := range 64 {
			rows.Index(i).Set(reflect.ValueOf(in))
		}
	}
	field := reflect.StructField{Name: "Rows", Type: rows.Type()}
	if _, isNumber := tensor.DTypeFor(rows.Type().Elem()); isNumber {
		field.Tag = `offband:",list"`
	}
	holder := reflect.New(reflect.StructOf([]reflect.StructField{field})).Elem()
	holder.Field(0).Set(rows)
	got := reflect.New(reflect.SliceOf(like))
	if err := parse(holder.Interface()).Get("Rows").Unmarshal(got.Interface()); err != nil {
		require.ErrorContains(t, err, "at $.Rows[0]")
		check(nil, err)
	} else {
		check(got.Elem().Index(63).Interface(), nil)
	}
}

func TestValuesGoIntoAnyTypeThatHoldsThem(t *testing.T) {
	type loose struct {
		UserID int
		X      int
		Tagged int `offband:"tagged"`
	}
	for _, c := range []struct{ in, want any }{
		{int64(200), uint8(200)}, {2.0, 2}, {int64(1 << 24), float32(1 << 24)}, {0.1, float32(0.1)}, {1.5, 1.5 + 0i},
		{new(big.Int).Lsh(big.NewInt(1), 80), float64(1 << 80)}, {uint64(1 << 63), *new(big.Int).SetUint64(1 << 63)},
		{value.Scalar{DType: tensor.Int16, Bytes: []byte{3, 0}}, 3}, {Must(tensor.New([]bool{true}, []int{}...)), true},
		{value.Named{Name: "an.Enum", Value: 4}, 4}, {value.Named{Name: "an.Enum", Value: "a"}, "a"},
		{value.Decimal("1.50"), "1.50"}, {id, id.String()}, {id, [16]byte(id)}, {id.String(), id}, {"text", []byte("text")},
		{"::1", netip.IPv6Loopback()}, {[]byte{127, 0, 0, 1}, netip.MustParseAddr("127.0.0.1")},
		{value.Date{Year: 2024, Month: 2, Day: 29}, moment}, {"2024-02-29T00:00:00Z", moment},
		{value.DateTime{Date: value.Date{Year: 2024, Month: 2, Day: 29}}, moment},
		{moment, value.DateTime{Date: value.Date{Year: 2024, Month: 2, Day: 29}, Time: value.Time{Zone: &value.Zone{}}}},
		{Must(tensor.FromTimes([]time.Time{moment, {}})), []*time.Time{&moment, nil}},
		{Must(tensor.New([]time.Duration{5})), []time.Duration{5}},
		{Must(tensor.FromStrings([]string{"a", "é"}, 2, 1)), []string{"a", "é"}},
		{Must(tensor.FromBytes([]byte("ab"), Must(tensor.ParseDType("|S1")), []int{2}, tensor.C)), [][]byte{{'a'}, {'b'}}},
		{fortran, []int32{0, 3, 1, 4, 2, 5}}, {fortran, [][]float64{{0, 3}, {1, 4}, {2, 5}}}, {grid, [2][3]int8{{0, 1, 2}, {3, 4, 5}}},
		{Must(grid.Index(1)), []any{int64(3), int64(4), int64(5)}}, {value.Torch{Data: grid}, []uint8{0, 1, 2, 3, 4, 5}},
		{recordTensor(), []xy{{256, []float64{2, 3}}, {1, []float64{4, 5}}}}, {Must(recordTensor().Index(1)), xy{1, []float64{4, 5}}},
		{value.Objects{Shape: []int{1}, Order: "C", Items: []any{"k"}}, []string{"k"}},
		{value.Series{Index: value.RangeIndex{Stop: 3, Step: 1}, Values: Must(grid.Index(0))}, []int{0, 1, 2}},
		{[]any{1, 2.5}, []float32{1, 2.5}}, {value.Tuple{1, 2}, [2]int{1, 2}}, {value.Set{"a"}, map[string]bool{"a": true}},
		{value.OrderedDict{{Key: "a", Value: int64(1)}}, Dict("a", int64(1))}, {value.Tuple{}, value.Named{Name: "tuple", Value: []any{}}},
		{Dict("x", 1, "user_id", 2, "X", 3, "Tagged", 4, 5, 6, "extra", []any{Dict()}), loose{2, 3, 0}},
		{Dict("X", 3, "x", "not this"), loose{X: 3}}, {struct{ X, X_ int }{1, 2}, loose{X: 1}},
		{value.Named{Name: "a.Class", Value: Dict("X", 1)}, loose{X: 1}}, {Dict("R", 1), colour{1}}, {colour{2}, struct{ R int }{2}},
		{[]string{"a", "b"}, length(2)}, {"a", &foreign{"a"}}, {nil, (*foreign)(nil)}, {nil, map[int]int(nil)},
		{[]any{time.Second, nil, big.NewInt(0).Lsh(big.NewInt(1), 64)}, []fmt.Stringer{time.Second, nil, big.NewInt(0).Lsh(big.NewInt(1), 64)}},
	} {
		t.Run(fmt.Sprintf("%T into %T", c.in, c.want), func(t *testing.T) {
			eachWay(t, c.in, reflect.TypeOf(c.want), func(got any, err error) {
				require.NoError(t, err)
				require.Equal(t, c.want, got)
			})
		})
	}
}

func TestValuesThatDoNotFitAreErrors(t *testing.T) {
	arrow := value.Arrow{Name: "arrow.table", Stream: Must(tensor.New([]uint8{1}))}
	for _, c := range []struct {
		in, like any
		says     string
	}{
		{300, int8(0), "300 does not fit in int8"}, {-1, uint64(0), "does not fit"}, {uint64(1 << 63), int64(0), "does not fit"},
		{1.5, 0, "does not fit"}, {math.NaN(), 0, "does not fit"}, {1e300, float32(0), "does not fit"}, {int64(1<<53 + 1), 0.0, "does not fit"},
		{1i, 0.0, "does not fit"}, {new(big.Int).Lsh(big.NewInt(1), 80), 0, "81 bits"},
		{true, 0, "cannot read a bool into int"}, {1, false, "cannot read an int into bool"}, {[]byte("a"), "", "cannot read bytes"},
		{nil, 0.0, "a pointer would take it"}, {nil, "", "nil"}, {nil, xy{}, "nil"}, {nil, time.Time{}, "nil"},
		{moment, int64(0), `a "datetime" value`}, {5, time.Second, "cannot read an int"}, {moment, value.Date{}, "cannot read"},
		{value.Named{Name: "timedelta", Value: []any{int64(1e12), int64(0)}}, time.Second, "does not fit"},
		{value.Masked{Data: grid}, []int32{}, "numpy.masked"}, {arrow, []byte{}, "arrow.table"}, {arrow, []fmt.Stringer{}, "arrow.table"},
		{Must(tensor.New([]int32{1, 300})), []int8{}, "300"}, {grid, 0, "a tensor"}, {grid, []xy{}, "int32"}, {recordTensor(), xy{}, "a tensor"},
		{recordTensor(), []struct{ Pair int }{}, "sub-array"}, {[]string{"a"}, [2]string{}, "1 items"}, {"a", grid, "not a tensor"},
		{Dict(value.Tuple{1}, 1), map[any]int{}, "value.Dict can"}, {Dict(1, 1), map[string]int{}, "key 0"}, {"a", Dict(), "a str"},
		{Dict("a", "b"), map[string]int{}, ".a: cannot read a str"}, {[]string{"a"}, map[string]int{}, "a list"},
		{value.Named{Name: "other", Value: Dict()}, colour{}, `"other"`}, {Dict(), value.Torch{}, "a map"}, {1, value.Named{}, "an int"},
		{1, func() {}, "cannot read into a func()"}, {Dict(), foreign{}, "no exported fields"}, {"a", length(0), "no items"},
		{[]any{1}, []error{}, "int"},
	} {
		t.Run(fmt.Sprintf("%T into %T", c.in, c.like), func(t *testing.T) {
			eachWay(t, c.in, reflect.TypeOf(c.like), func(_ any, err error) { require.ErrorContains(t, err, c.says) })
		})
	}
	require.ErrorContains(t, parse(1).Unmarshal(0), "must be a pointer")
}

func TestAnErrorInAColumnNamesItsRow(t *testing.T) {
	type row struct{ Sizes []any }
	rows := slices.Repeat([]row{{[]any{1, 2}}}, 1000)
	rows[613].Sizes = []any{1, 999}
	err := decode.Unmarshal(Must(encode.Marshal(Dict("rows", rows))), new(map[string][]struct{ Sizes []uint8 }))
	require.EqualError(t, err, "at $.rows[613].Sizes[1]: 999 does not fit in uint8")
}

func TestEachRowChoosesAmongTheSpellingsOfAField(t *testing.T) {
	type stored struct {
		Exact int `offband:"UserID,omitempty"`
		Snake int `offband:"user_id,omitempty"`
		Camel int `offband:"userId,omitempty"`
	}
	type user struct{ UserID int }
	var rows []stored
	var want, got []user
	for i := 1; i <= 100; i++ {
		rows, want = append(rows, []stored{{Exact: i}, {Snake: i}, {Camel: i}, {Exact: i, Snake: -1}}[i%4]), append(want, user{i})
	}
	require.NoError(t, parse(rows).Unmarshal(&got))
	require.Equal(t, want, got)
}

func TestSparseFieldsKeepTheirRowsAcrossBlocks(t *testing.T) {
	type inner struct {
		N int `offband:",omitempty"`
	}
	type row struct {
		Text    string    `offband:",omitempty"`
		Small   int16     `offband:",omitempty"`
		Large   float64   `offband:",omitempty"`
		At      time.Time `offband:",omitempty"`
		Pointer *inner
		Lists   [][]string
	}
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]row, 10_000)
	for i := range rows {
		r, often := &rows[i], 1+i/2000
		for _, set := range []func(){
			func() { r.Text = fmt.Sprint(i) }, func() { r.Small = int16(i) }, func() { r.Large = float64(i) },
			func() { r.At = time.Unix(int64(i), 0).UTC() }, func() { r.Pointer = &inner{i % 3} },
			func() { r.Lists = [][]string{nil, {fmt.Sprint(i)}} },
		} {
			if random.IntN(often) == 0 {
				set()
			}
		}
	}
	var got []row
	require.NoError(t, parse(rows).Unmarshal(&got))
	require.Equal(t, rows, got)
}

func TestSlicesOwnTheirMemoryUnlessTheyBorrow(t *testing.T) {
	type all struct {
		Word  string
		Words []string
		Raw   []byte
		XS    []int64
	}
	want := all{"abc", slices.Repeat([]string{"abc"}, 64), []byte("abc"), []int64{1}}
	blob := Must(encode.Marshal(want))
	var own, borrowed all
	require.NoError(t, decode.Unmarshal(blob, &own))
	require.NoError(t, decode.Unmarshal(blob, &borrowed, decode.Borrow()))
	require.Equal(t, want, borrowed)
	clear(blob)
	require.Equal(t, want, own)
	require.Equal(t, all{"\x00\x00\x00", slices.Repeat([]string{"\x00\x00\x00"}, 64), []byte{0, 0, 0}, []int64{0}}, borrowed)
}

func TestSlicesFromOneColumnDoNotShareRoom(t *testing.T) {
	var got [][]string
	require.NoError(t, parse(slices.Repeat([][]string{{"a"}}, 64)).Unmarshal(&got))
	got[0] = append(got[0], "spilled")
	require.Equal(t, []string{"a"}, got[1])
}

func TestTheRepeatedHourKeepsItsInstant(t *testing.T) {
	paris := Must(time.LoadLocation("Europe/Paris"))
	for _, c := range []struct {
		unix int64
		fold bool
	}{{1729989000, false}, {1729992600, true}, {1729996200, false}} {
		v := parse(time.Unix(c.unix, 0).In(paris))
		got := Must(v.Any()).(time.Time)
		require.Equal(t, c.unix, got.Unix())
		require.Equal(t, "Europe/Paris", got.Location().String())
		require.Equal(t, c.fold, Must(v.Inner().Get(2).Bool()))
	}
	// No time.Time shows a clock time that was skipped, or knows this zone.
	for _, key := range []string{"Europe/Paris", "Nowhere/Land", "../x", "Local"} {
		skipped := value.DateTime{
			Date: value.Date{Year: 2024, Month: 3, Day: 31}, Time: value.Time{Hour: 2, Minute: 30, Zone: &value.Zone{Offset: 3600, Key: key}},
		}
		require.Equal(t, skipped, Must(parse(skipped).Any()))
		require.Equal(t, "2024-03-31T02:30:00+01:00["+key+"]", skipped.String())
	}
}

func TestLimits(t *testing.T) {
	var deep any
	for range 200 {
		deep = value.Tuple{deep}
	}
	require.Equal(t, deep, Must(parse(deep).Any()))
	_, err := parse(deep, decode.WithLimits(format.Limits{Depth: 100})).Any()
	require.ErrorIs(t, err, format.ErrLimit)

	type tree []tree
	loop := make([]any, 1)
	loop[0] = loop
	var shared any = []any{}
	for range 60 {
		shared = []any{shared, shared}
	}
	large := Must(tensor.New(make([]byte, 1<<20)))
	small := decode.WithLimits(format.Limits{Floor: 1 << 20, Expansion: 4})
	for _, err := range []error{
		decode.ValueOf(loop).Unmarshal(new(tree)),
		decode.ValueOf(shared, option.InputSize(100), small).Unmarshal(new(tree)),
		parse(slices.Repeat([]any{large}, 1000), small).Unmarshal(new([][]byte)),
		parse(Must(tensor.New([]int8{}, math.MaxInt32, 0))).Unmarshal(new([][]int8)),
	} {
		require.ErrorIs(t, err, format.ErrLimit)
	}
}

func TestColumnIsAViewWhereItCanBe(t *testing.T) {
	type lists struct {
		Long  []int16 `offband:",list"`
		Short []int16 `offband:",list"`
		Array []int16
	}
	want := slices.Repeat([]int16{0x0101}, 100)
	blob := Must(encode.Marshal(lists{want, want[:2], want}))
	inBlob := func(xs []int16) bool { return mem.Address(mem.Bytes(xs))-mem.Address(blob) < uintptr(len(blob)) }
	for name, view := range map[string]bool{"Long": mem.LittleEndian, "Short": false, "Array": true} {
		xs := Must(decode.Column[int16](decode.Parse(blob).Get(name)))
		require.Equal(t, want[:len(xs)], xs)
		require.Equal(t, view, inBlob(xs), name)
		require.Equal(t, 257.0, Must(decode.Column[float64](decode.Parse(blob).Get(name)))[1])
	}
	_, err := decode.Column[int8](parse(strings.Fields("a b")))
	require.ErrorContains(t, err, "at $[0]")
}
