package offband_test

import (
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

type (
	celsius float32
	base    struct{ ID int64 }
	Extra   struct{ Note string }
	point   struct {
		X float64 `offband:"x"`
		Y float64 `offband:"y"`
	}
	node struct {
		Name string
		Next *node
		Kids []node
	}
	record struct {
		base
		Name   string   `offband:"name"`
		Tags   []string `offband:"tags"`
		Age    *int16
		Score  float32 `offband:"score,omitempty"`
		Nick   string  `offband:",omitempty"`
		Vec    []float32
		Counts []uint16 `offband:"counts,list"`
		Raw    []byte
		At     point
		Near   []*point
		Attrs  map[string]int
		When   time.Time
		Any    any
		OK     bool
	}
	withPointer struct {
		*Extra
		N int
	}
)

func init() { value.Register[point]("test.point") }

func records(n int) []record {
	rs := make([]record, n)
	for i := range rs {
		r := record{
			base: base{int64(i)}, Name: fmt.Sprint("né", i), Vec: []float32{float32(i), 1}, At: point{float64(i), -1},
			When: time.Unix(int64(i), int64(i)).UTC(), Any: int64(i), OK: i%2 == 0, Counts: []uint16{1, 2, 3}[:i%4],
		}
		if i%3 != 0 {
			r.Tags, r.Age, r.Score, r.Raw = []string{"a", ""}[:i%3], new(int16(i)), 0.5, []byte{0, byte(i)}
		}
		if i%5 == 0 {
			r.Nick, r.Near, r.Attrs, r.Tags = "n", []*point{nil, {1, 2}}, map[string]int{"k": i}, []string{}
		}
		rs[i] = r
	}
	return rs
}

func samples() []any {
	paris := Must(time.LoadLocation("Europe/Paris"))
	return []any{
		true, -1, int8(-128), uint8(200), int16(-300), uint16(60000), int32(-1 << 31), uint32(1 << 31), uint(7),
		int64(math.MinInt64), uint64(math.MaxUint64), float32(0.1), math.Inf(-1), 1e300, complex64(1 + 2i), 3 - 4i,
		celsius(36.6), tensor.Round[tensor.F16](1.5), tensor.Round[tensor.BF16](-2),
		"", "a\x00\U0001F600", strings.Repeat("long", 20000), []byte{}, []byte(nil), []byte("xy"), make([]byte, 5000), [3]byte{1, 2, 3},
		[]int{}, []int(nil), []float64{1, 2}, []bool{true, false}, []celsius{1}, [2]int32{1, 2}, []complex64{1i}, make([]float32, 300),
		[]tensor.BF16{1, 2}, [][]int64{{1}, {}, nil}, []string{"a"}, [2]string{"a", "b"}, []time.Duration{1, -1},
		map[string]int(nil), map[string]int{}, map[string]string{"b": "1", "a": "2"}, map[int]bool{3: true, -1: false},
		map[uint8]float32{1: 2, 0: 1}, map[[2]int]string{{1, 2}: "a", {1, 1}: "b"}, map[string]struct{}{"x": {}, "y": {}},
		map[float64]int{2.5: 1, -1: 2}, map[any]any{"a": nil, int64(1): 2.5, 1.5: "x"}, map[point]int{{1, 2}: 3, {0, 0}: 1},
		map[netip.Addr]int{netip.MustParseAddr("::1"): 1}, netip.MustParseAddr("127.0.0.1"),
		struct{}{}, point{1, 2}, &point{}, (*point)(nil), new(new(5)), records(7), withPointer{N: 1}, withPointer{&Extra{"x"}, 2},
		node{"a", &node{Name: "b"}, []node{{Name: "c"}}},
		value.Tuple{int64(1), value.Tuple{}}, value.Set{"a", int64(1)}, value.FrozenSet{[]byte("a")},
		value.Dict{{Key: "b", Value: nil}, {Key: value.Tuple{true}, Value: []any{}}}, value.OrderedDict{{Key: "z", Value: 1.5}},
		value.Named{Name: "unknown", Value: []any{"x"}}, value.Decimal("-1.50"), uuid.UUID{1, 2, 15: 3},
		new(big.Int).Lsh(big.NewInt(-1), 71), new(big.Int).Lsh(big.NewInt(1), 71), big.NewInt(5),
		value.Date{Year: 1, Month: 1, Day: 1}, value.Time{Hour: 23, Nanosecond: 1, Fold: true, Zone: &value.Zone{Offset: -60, Label: "X"}},
		value.DateTime{Date: value.Date{Year: 9999, Month: 12, Day: 31}, Time: value.Time{Second: 59}}, value.Zone{Key: "Asia/Tokyo"},
		time.Time{}, time.Unix(1, 999999999).UTC(), time.Unix(1729992600, 0).In(paris), time.Unix(5, 0).In(time.FixedZone("EST", -18000)),
		time.Duration(math.MinInt64), time.Duration(math.MaxInt64), -time.Nanosecond,
		value.Scalar{DType: tensor.Int16, Bytes: []byte{3, 0}}, tensor.Float8E5M2,
		value.Objects{Shape: []int{2}, Order: "C", Items: []any{"k", nil}},
	}
}

// repeat returns a slice that holds x n times.
func repeat(x any, n int) any {
	xs := reflect.MakeSlice(reflect.SliceOf(reflect.TypeOf(x)), n, n)
	for i := range n {
		xs.Index(i).Set(reflect.ValueOf(x))
	}
	return xs.Interface()
}

// walk rebuilds a value through the lazy interface.
func walk(t require.TestingT, v offband.Value) any {
	switch v.Kind() {
	case decode.KindList:
		items := []any{}
		for i, item := range v.Items() {
			require.Equal(t, item.Kind(), v.Get(i).Kind())
			items = append(items, walk(t, item))
		}
		require.Len(t, items, Must(v.Len()))
		return items
	case decode.KindMap:
		d := value.Dict{}
		for key := range v.Entries() {
			k := Must(key.Any())
			d = append(d, value.Item{Key: k, Value: walk(t, v.Get(k))})
		}
		return d
	}
	return Must(v.Any())
}

func roundTrip(t *testing.T, want any) {
	t.Helper()
	blob, err := offband.Marshal(want)
	require.NoError(t, err)
	require.NoError(t, decode.Verify(blob))

	var dynamic any
	require.NoError(t, offband.Unmarshal(blob, &dynamic))
	require.Equal(t, dynamic, walk(t, decode.Parse(blob)))
	for way, read := range map[string]func(any) error{
		"eager":     func(x any) error { return offband.Unmarshal(blob, x) },
		"borrowed":  func(x any) error { return offband.Unmarshal(blob, x, decode.Borrow()) },
		"lazy":      decode.Parse(blob).Unmarshal,
		"rewritten": func(x any) error { return offband.Unmarshal(Must(offband.Marshal(dynamic)), x) },
		"from Go":   decode.ValueOf(dynamic).Unmarshal,
	} {
		requireHolds(t, want, read, way)
	}
}

func requireHolds(t *testing.T, want any, read func(target any) error, way string) {
	t.Helper()
	got := reflect.New(reflect.TypeOf(want))
	require.NoError(t, read(got.Interface()), way)
	if !reflect.DeepEqual(want, got.Elem().Interface()) { // times differ in what their zones have cached
		require.Equal(t, fmt.Sprint(want), fmt.Sprint(got.Elem()), way)
		require.Contains(t, fmt.Sprintf("%T", want), "time.Time", way)
	}
}

func TestValuesComeBackOnBothSidesOfTheColumnThreshold(t *testing.T) {
	for i, x := range samples() {
		t.Run(fmt.Sprintf("%d %T", i, x), func(t *testing.T) {
			roundTrip(t, x)
			for _, n := range []int{0, 1, 63, 64} {
				roundTrip(t, repeat(x, n))
			}
			holder := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "F", Type: reflect.TypeOf(x)}})).Elem()
			holder.Field(0).Set(reflect.ValueOf(x))
			roundTrip(t, repeat(holder.Interface(), 70))
		})
	}
}

func TestRecordsComeBack(t *testing.T) {
	for _, n := range []int{63, 64, 500} {
		roundTrip(t, records(n))
		byName := map[string]*record{}
		for _, r := range records(n) {
			byName[r.Name] = &r
		}
		roundTrip(t, byName)
	}
}
