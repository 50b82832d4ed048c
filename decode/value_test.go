package decode_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func TestGetPassesThroughNamesAndIntoTensors(t *testing.T) {
	tree := Dict(
		"tuple", value.Tuple{value.OrderedDict{{Key: "a", Value: 1}}}, value.Tuple{1, "b"}, 2, 7, 3, []byte("k"), 4,
		"torch", value.Torch{Data: grid, Parameter: true}, "records", recordTensor(),
		"objects", value.Objects{Shape: []int{1}, Order: "C", Items: []any{6}}, "colour", colour{8},
	)
	for _, root := range []decode.Value{parse(tree), decode.ValueOf(Must(parse(tree).Any()))} {
		for want, path := range map[int64][]any{
			1: {"tuple", 0, "a"}, 2: {value.Tuple{1.0, "b"}}, 3: {uint8(7)}, 4: {[]byte("k")}, 5: {"torch", 1, 2},
			256: {"records", "x", 0}, 6: {"objects", 0}, 8: {"colour", "R"}, 0: {"torch", -2, -3},
		} {
			require.Equal(t, want, Must(root.Get(path...).Int()))
		}
		torch := root.Get("torch")
		require.True(t, Must(torch.Get("parameter").Bool()))
		require.Equal(t, []any{decode.KindNamed, "torch.tensor", "map", 2}, []any{torch.Kind(), torch.Name(), torch.Inner().Kind().String(), Must(torch.Len())})
		require.Same(t, Must(torch.Tensor()), Must(torch.Get("data").Tensor()))
		var rows [][]int32
		for _, row := range torch.Items() {
			rows = append(rows, Must(tensor.Values[int32](Must(row.Tensor()))))
		}
		require.Equal(t, [][]int32{{0, 1, 2}, {3, 4, 5}}, rows)
	}
}

func TestAMissIsCarriedToTheFirstError(t *testing.T) {
	root := parse(Dict("layers", []any{1}))
	for says, v := range map[string]decode.Value{
		"at $.nope: not found among 1 keys":             root.Get("nope", 1, "x"),
		"at $.layers[-2]: not found: the length is 1":   root.Get("layers", -2),
		"at $.layers.x: not found: a list has indices":  root.Get("layers", "x"),
		"at $.layers[0][0]: an int has no items":        root.Get("layers", 0, 0),
		"at $[a []int key]: a []int cannot be a key":    root.Get([]int{1}),
		"the Value is not from any input":               {},
		"not offband data: it starts with \"nonsense\"": decode.Parse([]byte("nonsense")).Get(0),
	} {
		_, err := v.Text()
		require.ErrorContains(t, err, says)
		require.Equal(t, decode.KindInvalid, v.Inner().Kind())
		require.Empty(t, v.Name())
		seen := 0
		for _, item := range v.Items() {
			require.ErrorContains(t, item.Err(), says)
			seen++
		}
		for _, item := range v.Entries() {
			require.ErrorContains(t, item.Err(), says)
			seen++
		}
		require.Equal(t, 2, seen)
	}
	require.ErrorIs(t, root.Get("nope").Err(), decode.ErrNotFound)
	for _, item := range root.Items() {
		require.ErrorContains(t, item.Err(), "a map has entries")
	}
	for _, list := range root.Entries() {
		for _, item := range list.Items() {
			require.Equal(t, "an int at $.layers[0]", fmt.Sprint(item))
		}
	}
}

func TestRepeatedLookUpsAgreeWithTheFirst(t *testing.T) {
	for _, n := range []int{40, 500} {
		var byName, byTuple value.Dict
		var list []any
		for i := range n {
			item := []any{int64(i), strings.Repeat("x", 40)}
			byName, list = append(byName, value.Item{Key: fmt.Sprint(i), Value: item}), append(list, item)
			byTuple = append(byTuple, value.Item{Key: value.Tuple{int64(i)}, Value: item})
		}
		tree := []any{byName, byTuple, list}
		for _, root := range []decode.Value{parse(tree), decode.ValueOf(tree)} {
			var wg sync.WaitGroup
			for range 3 {
				wg.Go(func() {
					for i := n - 1; i >= 0; i-- {
						for j, key := range []any{fmt.Sprint(i), value.Tuple{i}, i} {
							assert.Equal(t, int64(i), Must(root.Get(j, key, 0).Int()))
							assert.ErrorIs(t, root.Get(j, "missing").Err(), decode.ErrNotFound)
						}
					}
				})
			}
			wg.Wait()
		}
	}
}

func TestAValueFieldIsReadLater(t *testing.T) {
	var envelope struct {
		Kind string
		Body decode.Value
	}
	require.NoError(t, decode.Unmarshal(Must(encode.Marshal(Dict("Body", []any{[]byte("a")}, "Kind", "k"))), &envelope, decode.Trusted()))
	require.NoError(t, decode.Unmarshal(Must(encode.Marshal("another call")), new(any)))
	require.Equal(t, "k", envelope.Kind)
	require.Equal(t, []byte("a"), Must(envelope.Body.Get(0).Bytes()))
	require.True(t, envelope.Body.Trusted())
}

func TestAMissNamesTheLikeliestKeys(t *testing.T) {
	tree := Dict("epoch", 1, value.Tuple{1}, 2, 7, []any{3}, "block.0.weight", 4, "Bias", 5)
	for _, root := range []decode.Value{parse(tree), decode.ValueOf(tree)} {
		require.EqualError(t, root.Get("block").Err(), `at $.block: not found among 5 keys, such as "block.0.weight", "Bias", "epoch"`)
	}
	many := value.Dict{}
	for i := range 100 {
		many = append(many, value.Item{Key: i, Value: i})
	}
	root := parse(many)
	for range 20 { // before the map has an index, and after
		require.ErrorContains(t, root.Get("0").Err(), "among 100 keys, such as 0, 1, 2")
	}
}

func TestArraysOfObjectsHaveRows(t *testing.T) {
	items, shape := []any{"a", "b", "c", "d", "e", "f"}, []int{2, 3}
	for _, x := range []any{value.Objects{Shape: shape, Order: "F", Items: items}, value.Strings{Shape: shape, Order: "C", Items: items, Missing: []any{}}} {
		for _, v := range []decode.Value{parse(x), decode.ValueOf(x)} {
			require.Equal(t, 2, Must(v.Len()))
			require.Equal(t, "d", Must(v.Get(1, 0).Text()))
			var rows [][]string
			var flat []string
			require.NoError(t, v.Unmarshal(&rows))
			require.NoError(t, v.Unmarshal(&flat))
			require.Equal(t, [][]string{{"a", "b", "c"}, {"d", "e", "f"}}, rows)
			require.Len(t, flat, 6)
		}
	}
}

func TestAnObjectWithoutAttributesIsNoEmptyStruct(t *testing.T) {
	point := parse(value.Named{Name: "pickle:app.Point", Value: Dict("$args", value.Tuple{1, 2})})
	require.ErrorContains(t, point.Unmarshal(new(struct{ X, Y int })), `has only the key "$args"`)
	var call struct {
		Args []int `offband:"$args"`
	}
	require.NoError(t, point.Unmarshal(&call))
	require.Equal(t, []int{1, 2}, call.Args)

	failure := Dict("$error", "damaged", "x", 1)
	require.ErrorContains(t, parse(value.Named{Name: "pickle:a.B", Value: failure}).Unmarshal(new(struct{ X int })), "could not be read")
	require.NoError(t, parse(failure).Unmarshal(new(struct{ X int })))
}

func TestAFrameIsNoEmptyStruct(t *testing.T) {
	none := value.RangeIndex{Step: 1}
	frame := parse(value.Frame{Columns: none, Index: none, Blocks: []any{}})
	require.ErrorContains(t, frame.Unmarshal(new(struct{ Price []float64 })), `import _ "github.com/offband-format/offband/table"`)
}

func TestPickledPathsAndGlobalsAreText(t *testing.T) {
	path := func(parts ...any) value.Named {
		return value.Named{Name: "pickle:pathlib.PosixPath", Value: Dict("$args", value.Tuple(parts))}
	}
	items := []any{
		path("/", "a", "..", "b"), path("a/b"), path("a", "/b"), value.Named{Name: "pickle:pathlib.PosixPath", Value: Dict()},
		value.Named{Name: "pickle:torch.bfloat16"}, "last",
	}
	for _, v := range []decode.Value{parse(items), decode.ValueOf(items)} {
		var texts []string
		require.NoError(t, v.Unmarshal(&texts))
		require.Equal(t, []string{"/a/../b", "a/b", "/b", ".", "torch.bfloat16", "last"}, texts)
	}
	_, err := parse(value.Named{Name: "pickle:app.Colour", Value: Dict("$args", value.Tuple{1})}).Text()
	require.ErrorContains(t, err, `cannot read a "pickle:app.Colour" value into string`)
}

func TestDeepLookUpsFindWhatLiesBesideThem(t *testing.T) {
	var deep any
	for level := range 40 {
		deep = Dict("before", []any{strings.Repeat("x", 600)}, "in", value.Tuple{deep, level}, "after", level)
	}
	v := parse(deep)
	for level := int64(39); level >= 0; level-- {
		require.Equal(t, level, Must(v.Get("after").Int()))
		require.Equal(t, level, Must(v.Get("in", 1).Int()))
		var keys []string
		for key := range v.Entries() {
			keys = append(keys, Must(key.Text()))
		}
		require.Equal(t, []string{"before", "in", "after"}, keys)
		v = v.Get("in", 0)
	}
	require.Equal(t, decode.KindNil, v.Kind())
}
