package decode_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func under(name string, x any) value.Named { return value.Named{Name: name, Value: x} }

func TestNoWayOfReadingDropsAnUnknownName(t *testing.T) {
	numbers, list := Must(tensor.New([]int64{1, 2})), []any{1, 2}
	index := value.RangeIndex{Stop: 2, Step: 1}
	for _, x := range []value.Named{
		under("torch.tensor", Dict("data", under("x.delta", numbers))),
		under("torch.tensor", under("x.delta", Dict("data", numbers))),
		under("tuple", under("x.delta", list)), under("torch.size", under("x.delta", list)),
		under("numpy.recarray", under("x.delta", numbers)),
		under("numpy.objects", Dict("shape", []any{2}, "order", "C", "items", under("x.delta", list))),
		under("pandas.series", Dict("index", index, "values", under("x.delta", numbers))),
	} {
		v := parse(x)
		_, notTensor := v.Tensor()
		_, notColumn := decode.Column[int64](v)
		for i, err := range []error{
			v.Unmarshal(new(any)), v.Unmarshal(new([]int64)), v.Unmarshal(new(*tensor.Tensor)), v.Get(0).Err(), notTensor, notColumn,
			parse(slices.Repeat([]any{x}, 100)).Unmarshal(new([][]int64)),
		} {
			require.Error(t, err, "%s, way %d", x.Name, i)
		}
		require.Equal(t, x.Name, v.Name())
	}
	err := parse(under("ordereddict", under("offband.delta", Dict("a", 1)))).Unmarshal(new(map[string]int))
	require.ErrorIs(t, err, format.ErrVersion)
	require.ErrorContains(t, err, `"offband.delta"`)
}

func TestANameOfALaterVersionIsInertAndAUsersIsPassedThrough(t *testing.T) {
	numbers := Must(tensor.New([]int64{1, 2}))
	newer := parse(under("offband.compressed", numbers))
	require.Equal(t, "offband.compressed", Must(newer.Any()).(value.Named).Name)
	require.ErrorContains(t, newer.Unmarshal(new([]int64)), "later release")
	require.Error(t, newer.Get(0).Err())
	require.Equal(t, 2, Must(newer.Inner().Len()))
	require.Error(t, parse(under("numpy.newer", Dict("a", 1))).Unmarshal(new(struct{ A int })))

	require.Equal(t, []int64{1, 2}, Must(decode.Column[int64](parse(under("app.Vector", numbers)))))
	noted := parse(under("torch.tensor", Dict("data", numbers, "metadata", under("app.Note", 1), "later", under("x.y", 2))))
	require.Equal(t, under("app.Note", int64(1)), Must(noted.Any()).(value.Torch).Metadata)
}
