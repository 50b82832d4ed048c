package names_test

import (
	"errors"
	"flag"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

type (
	// standIn has a method on its pointer, and a name as well.
	standIn struct{ n int }
	// overridden has a method that a registered function takes the place of.
	overridden struct{}
	kelvin     float32

	assorted struct {
		Array   [3]int16
		Digest  [4]byte
		Numbers []float32 `offband:"numbers,omitempty"`
		Listed  [][]int   `offband:",list"`
		Set     map[string]struct{}
		ByInt   map[int8]*string
		ByPair  map[[2]int8]bool
		Named   *labelled
		Heat    kelvin
	}
)

func (s *standIn) MarshalOffband() (any, error) { return []int{s.n}, nil }
func (overridden) MarshalOffband() (any, error) { return "the method", nil }

func init() {
	value.Register[standIn]("test.standIn")
	encode.Register(func(overridden) (any, error) { return "the function", nil })
	// Runs repeat unless -rapid.seed says otherwise.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000")); err != nil {
		panic(err)
	}
}

func goValues(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return rapid.OneOf(
			rapid.Make[assorted]().AsAny(), rapid.Make[[]uint16]().AsAny(), rapid.Make[map[int]string]().AsAny(),
			rapid.Int().AsAny(), rapid.Uint64().AsAny(), rapid.Float32().AsAny(), rapid.String().AsAny(),
			rapid.SampledFrom(standardSamples()),
			rapid.SampledFrom([]any{
				nil, []any(nil), []byte(nil), []int(nil), map[string]int(nil), value.Dict(nil), value.Tuple(nil), (*labelled)(nil),
				(*tensor.Tensor)(nil), (*big.Int)(nil), big.NewInt(3), complex64(1i), new(time.Second), time.March,
				netip.MustParseAddr("::1"), standIn{1}, &standIn{2}, overridden{}, labelled{3}, &value.NA{},
				value.Objects{Shape: []int{0}, Order: "C"}, value.Offset{Kind: "Day", Options: value.Dict{}},
				value.Index{Values: []int32{1}}, Must(Must(ints(1, 2, 3, 4).Reshape(2, 2)).Transpose()), parse(Dict("a", 1)),
			}),
		)
	}
	return rapid.Custom(func(t *rapid.T) any {
		x, y := goValues(depth-1).Draw(t, "x"), goValues(0).Draw(t, "y")
		return rapid.SampledFrom([]any{
			x, &x, []any{x, y}, slices.Repeat([]any{y}, 64), [1]any{x}, value.Tuple{x, y}, Dict(1, x, "y", y),
			map[string]any{"x": x, "y": y}, struct{ X, Y any }{x, y}, under("app.Thing", x),
			value.Objects{Shape: []int{2}, Order: "C", Items: []any{x, y}},
		}).Draw(t, "container")
	})
}

// layout spells out all of v by look-ups, which never give a registered type.
func layout(v decode.Value) any {
	parts := []any{v.Kind(), v.Name()}
	switch v.Kind() {
	case decode.KindNamed:
		parts = append(parts, layout(v.Inner()))
	case decode.KindList:
		for _, item := range v.Items() {
			parts = append(parts, layout(item))
		}
	case decode.KindMap:
		for key, item := range v.Entries() {
			parts = append(parts, layout(key), layout(item))
		}
	default:
		parts = append(parts, reflect.TypeOf(Must(v.Any())), outcome(v.Any()))
	}
	return parts
}

func TestValueOfEqualsMarshal(t *testing.T) {
	values := goValues(2)
	rapid.Check(t, func(t *rapid.T) {
		x := values.Draw(t, "value")
		want, got := parse(x), decode.ValueOf(x)
		require.Equal(t, layout(want), layout(got))
		require.Equal(t, outcome(want.Any()), outcome(got.Any()))
		if x != nil {
			require.Equal(t, readAs(want, reflect.TypeOf(x)), readAs(got, reflect.TypeOf(x)))
		}
	})
}

func TestValueOfGivesTheListedTypes(t *testing.T) {
	x := []any{1, float32(2), struct{ A []string }{}, labelled{3}}
	require.Equal(t, []any{int64(1), 2.0, Dict("A", nil), labelled{3}}, Must(decode.ValueOf(x).Any()))
	require.ErrorContains(t, decode.ValueOf(struct{ C chan int }{}).Err(), "at $.C")
}

func TestValueOfCopiesNoArray(t *testing.T) {
	numbers, strided := []int64{1, 2}, Must(Must(ints(1, 2, 3, 4).Reshape(2, 2)).Transpose())
	v := decode.ValueOf(map[string]any{"numbers": numbers, "tensor": strided})
	require.Same(t, &numbers[0], &Must(decode.Column[int64](v.Get("numbers")))[0])
	require.Same(t, strided, Must(v.Get("tensor").Tensor()))
}

func TestValueOfLooksIntoAPickledObjectThatHoldsItself(t *testing.T) {
	var object any
	require.NoError(t, pickle5.Unmarshal([]byte("\x80\x02capp\nNode\n)\x81q\x00}(X\x02\x00\x00\x00meh\x00X\x01\x00\x00\x00nK\x07ub."), &object))
	require.EqualValues(t, 7, Must(decode.ValueOf(object).Get("me", "me", "n").Int()))
}
