package encode_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func stored(v any) any { return Must(decode.Parse(Must(encode.Marshal(v))).Any()) }

type (
	failing  struct{}
	selfish  struct{}
	counting struct{ calls int }
	opaque   struct{ secret string }
	level    int
	digest   struct{ b []byte }
	ring     struct{ Next *ring }
)

func (failing) MarshalOffband() (any, error)     { return nil, io.ErrClosedPipe }
func (s selfish) MarshalOffband() (any, error)   { return s, nil }
func (c *counting) MarshalOffband() (any, error) { c.calls++; return c.calls, nil }
func (l level) MarshalText() ([]byte, error)     { return []byte(strings.Repeat("!", int(l))), nil }
func (d digest) MarshalBinary() ([]byte, error)  { return d.b, nil }

type foreign struct{ n int }

func init() { encode.Register(func(f foreign) (any, error) { return f.n, nil }) }

func TestWhatValuesAreStoredAs(t *testing.T) {
	type Inner struct{ A, B int }
	type Stamped struct {
		time.Time
		N int
	}
	for _, c := range []struct{ in, want any }{
		{map[string]int{"b": 1, "a": 2}, Dict("a", int64(2), "b", int64(1))},
		{map[any]bool{"a": true, 2: true, 1: true, false: true}, Dict(false, true, int64(1), true, int64(2), true, "a", true)},
		{map[uint]struct{}{2: {}, 1: {}}, value.Set{int64(1), int64(2)}},
		{map[[2]int8]int{{1, 2}: 3}, Dict(value.Tuple{int64(1), int64(2)}, int64(3))},
		{[]string(nil), nil},
		{value.Tuple(nil), value.Tuple{}},
		{value.Objects{Order: "C", Items: []any{1}}, value.Objects{Shape: []int{}, Order: "C", Items: []any{int64(1)}}},
		{big.NewInt(-5), int64(-5)},
		{[]level{2}, []any{"!!"}},
		{digest{}, []byte{}},
		{[]*foreign{{3}, nil}, []any{int64(3), nil}},
		{[]any{counting{}, counting{}}, []any{int64(1), int64(1)}},
		{[]fmt.Stringer{time.Second, nil}, []any{time.Second, nil}},
		{Stamped{time.Unix(1, 0).UTC(), 2}, Dict("Time", time.Unix(1, 0).UTC(), "N", int64(2))},
		{time.Date(2020, 1, 1, 0, 0, 0, 0, time.FixedZone("", 60)), time.Date(2020, 1, 1, 0, 0, 0, 0, time.FixedZone("", 60))},
		{struct {
			sync.Mutex
			Inner
			B      string
			C      int             `offband:"-"`
			D      []int           `offband:"d,list"`
			E      bool            `offband:",omitempty"`
			F      map[int]int     `offband:",omitempty"`
			G      struct{ X int } `offband:",omitempty"`
			hidden int
		}{B: "outer", D: []int{1}, F: map[int]int{}}, Dict("A", int64(0), "B", "outer", "d", []any{int64(1)})},
	} {
		require.Equal(t, c.want, stored(c.in))
	}
}

func TestRefusalsNameThePlace(t *testing.T) {
	loop := &ring{}
	loop.Next = loop
	twice := make([]any, 2)
	twice[0], twice[1] = twice, twice
	var self any
	self = &self
	selfMap := map[string]any{}
	selfMap["a"] = selfMap
	var deep any
	for range 1_000_000 {
		deep = []any{deep}
	}
	type item struct{ Name string }
	items := make([]item, 100)
	items[77].Name = "\xff"
	type A struct{ X int }
	type B struct{ X int }
	byKey := map[int]any{}
	for i := range 100 {
		byKey[i] = i
	}
	byKey[42] = func() {}

	for _, c := range []struct {
		in   any
		says string
	}{
		{map[string]any{"a b": []any{1, make(chan int)}}, `at $["a b"][1]: cannot store a chan int`},
		{map[string]any{"rows": items}, `at $.rows[77].Name: the string "\xff" is not valid UTF-8`},
		{byKey, "at $[42]: cannot store a func()"},
		{opaque{"x"}, "has no exported fields"},
		{struct {
			A
			B
		}{}, `two fields named "X"`},
		{struct {
			X int `offband:",omitnil"`
		}{}, `unknown tag option "omitnil"`},
		{[]any{failing{}}, "at $[0]: marshaling *encode_test.failing: io: read/write on closed pipe"},
		{selfish{}, "depth limit"},
		{loop, "holds itself"},
		{twice, "holds itself"},
		{self, "holds itself"},
		{selfMap, "holds itself"},
		{deep, "depth limit of 1024"},
		{map[any]int{1: 1, 1.0: 2}, "equal in Python"},
		{value.Set{true, 1}, "equal in Python"},
		{Dict(value.Tuple{[]any{}}, 1), "cannot be a key"},
		{map[A]int{{1}: 1}, "cannot be a key"},
		{value.Date{Year: 2023, Month: 2, Day: 29}, "no such date"},
		{value.Time{Hour: 24}, "no such date or time"},
		{value.Zone{Offset: 86400}, "a day or more"},
		{time.Unix(1e12, 0), "outside the years"},
		{value.Decimal("1,5"), "not a decimal"},
		{value.Scalar{DType: tensor.Int16, Bytes: []byte{1}}, "bytes"},
		{value.Objects{Shape: []int{2}, Order: "C"}, "do not fill"},
		{value.Arrow{Name: "table"}, "listed names"},
		{value.Named{Name: "\xff"}, "not valid UTF-8"},
		{new(tensor.Tensor), "no dtype"},
		{mem.Deferred{Size: 1}, "needs a Write"},
	} {
		_, err := encode.Marshal(c.in)
		require.ErrorContains(t, err, c.says)
		require.ErrorAs(t, err, new(*value.PathError))
		require.Less(t, len(err.Error()), 300)
	}
	_, err := encode.New([][]string{{}}, encode.WithLimits(format.Limits{Depth: 1}))
	require.ErrorIs(t, err, format.ErrLimit)
}

func ramp(n int) []int32 {
	xs := make([]int32, n)
	for i := range xs {
		xs[i] = int32(i)
	}
	return xs
}

func TestEveryDestinationGetsTheSameBytes(t *testing.T) {
	for _, n := range []int{12, 3 << 20} {
		grid := Must(tensor.New(ramp(n), 3, n/3))
		v := []any{
			grid, Must(grid.Transpose()), Must(grid.Slice(1, n/3-1, -1, -2)), []int8{}, slices.Repeat([]string{"abc"}, 70),
			mem.Deferred{Size: 3, Write: func(w io.Writer) error { _, err := io.WriteString(w, "abc"); return err }},
		}
		for _, checksums := range []bool{false, true} {
			plan := Must(encode.New(v, encode.Checksums(checksums)))
			Must(encode.Marshal(slices.Repeat([]string{"xyz"}, 70))) // must not disturb the plan
			want := Must(plan.Bytes())
			require.NoError(t, decode.Verify(want))
			for i, item := range v[:3] {
				got := Must(tensor.Values[int32](Must(decode.Parse(want).Get(i).Tensor())))
				require.True(t, slices.Equal(Must(tensor.Values[int32](item.(*tensor.Tensor))), got))
			}
			require.Equal(t, "abc", Must(decode.Parse(want).Get(4, 69).Text()))

			dirty := bytes.Repeat([]byte{0xff}, len(want)+1)
			require.NoError(t, plan.Into(dirty))
			require.True(t, bytes.Equal(append(want, 0xff), dirty))
			require.ErrorIs(t, plan.Into(dirty[2:]), io.ErrShortBuffer)

			var stream bytes.Buffer
			require.Equal(t, plan.Size(), Must(plan.WriteTo(&stream)))
			require.True(t, bytes.Equal(want, stream.Bytes()))

			head, buffers, err := plan.Frames()
			require.NoError(t, err)
			require.Equal(t, mem.Address(Must(grid.Bytes())), mem.Address(buffers[0]))
			again := Must(encode.Marshal(decode.Parse(head, decode.Buffers(buffers...)), encode.Checksums(checksums)))
			require.True(t, bytes.Equal(want, again))
		}
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "x.ofb")
	require.NoError(t, encode.WriteFile(path, "old"))
	broken := errors.New("broken")
	for says, write := range map[string]func(io.Writer) error{
		"broken":        func(w io.Writer) error { Must(w.Write(make([]byte, 1<<19))); return broken },
		"gave 1 bytes":  func(w io.Writer) error { _, err := w.Write([]byte{1}); return err },
		"gave 2097152 ": func(w io.Writer) error { _, err := w.Write(make([]byte, 2<<20)); return err },
	} {
		deferred := mem.Deferred{Size: 1 << 20, Write: write}
		require.ErrorContains(t, encode.WriteFile(path, deferred), says)
		_, err := encode.Marshal(deferred)
		require.ErrorContains(t, err, says)
	}
	require.Error(t, encode.WriteFile(path, func() {}))
	require.Error(t, encode.Write(io.Discard, func() {}))
	var got string
	require.NoError(t, decode.ReadFile(path, &got))
	require.Equal(t, "old", got)
	require.Len(t, Must(os.ReadDir(dir)), 1)
}
