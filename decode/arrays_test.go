package decode_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func TestRecordsGoIntoStructs(t *testing.T) {
	type tag struct {
		N uint8
		X any
	}
	type row struct {
		Name  string
		Score float32
		Tags  []tag
	}
	var rows []row
	require.NoError(t, decode.ReadFile("../testdata/valid/python-records.ofb", &rows))
	require.Equal(t, []row{{"ann", 1.5, []tag{{1, nil}, {2, "k"}}}, {"bob", 2.5, []tag{{3, int64(4)}, {5, []byte{}}}}}, rows)

	f := Must(decode.Open("../testdata/valid/python-records.ofb"))
	defer f.Close()
	root := f.Root()
	require.Equal(t, 2, Must(root.Len()))
	require.Equal(t, "bob", Must(root.Get("name", 1).Text()))
	require.Equal(t, "k", Must(root.Get(0, "tags", 1, "x").Text()))
	var columns struct {
		Name []string
		Tags [][]tag
	}
	require.NoError(t, root.Unmarshal(&columns))
	require.Equal(t, []string{"ann", "bob"}, columns.Name)
	require.Equal(t, [][]tag{rows[0].Tags, rows[1].Tags}, columns.Tags)

	moment := time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	r := value.Records{Shape: []int{1}, Order: "C", Offsets: []int{0, 8, 16, 24}, ItemSize: 32, Fields: Dict(
		"at", Must(tensor.FromTimes([]time.Time{moment})), "xy", Must(tensor.New([]float32{1, 2}, 1, 2)),
		"word", Must(tensor.FromStrings([]string{"hé"})), "note", value.Objects{Shape: []int{1}, Order: "C", Items: []any{nil}})}
	type event struct {
		At   time.Time
		XY   [2]float64
		Word string
		Note *string
	}
	var twice []struct{ Word []string }
	require.NoError(t, parse([]any{r, r, Dict("word", []any{"last"})}).Unmarshal(&twice))
	require.Equal(t, []struct{ Word []string }{{[]string{"hé"}}, {[]string{"hé"}}, {[]string{"last"}}}, twice)
	for _, v := range []decode.Value{parse(r), decode.ValueOf(r)} {
		var events []event
		require.NoError(t, v.Unmarshal(&events))
		require.Equal(t, []event{{moment, [2]float64{1, 2}, "hé", nil}}, events)
		require.ErrorContains(t, v.Unmarshal(new([]struct{ Note string })), "[0]")
	}
}

func TestRecordsWithNoElementsHaveAPrice(t *testing.T) {
	shape := []int{1 << 30, 1 << 30, 1 << 30}
	none := value.Objects{Shape: append(shape[:3:3], 0), Order: "C"}
	v := parse(value.Records{Shape: shape, Order: "C", Fields: Dict("a", none), Offsets: []int{0}})
	require.ErrorIs(t, v.Unmarshal(new([]struct{})), format.ErrLimit)
}

func TestBadPayloadsOfArrays(t *testing.T) {
	pair := Must(tensor.New([]int32{1, 2}))
	records := func(fields value.Dict, offsets ...any) value.Named {
		return value.Named{Name: "numpy.records", Value: Dict("shape", []any{2}, "order", "C", "fields", fields, "offsets", offsets, "size", 8)}
	}
	for want, x := range map[string]value.Named{
		"not of a bool":     {Name: "numpy.masked", Value: Dict("data", pair, "mask", pair)},
		"fill value":        {Name: "numpy.masked", Value: Dict("data", pair, "fill", pair)},
		"data is not an":    {Name: "numpy.masked", Value: Dict("data", value.Named{Name: "other", Value: pair})},
		"not nil":           {Name: "numpy.masked_constant", Value: false},
		"two axes":          {Name: "numpy.matrix", Value: pair},
		"not an array":      {Name: "numpy.recarray", Value: []any{}},
		"valid type":        {Name: "msgpack.ext", Value: []any{-1, []byte("short")}},
		"overlap":           records(Dict("a", pair, "b", pair), 0, 3),
		"outside":           records(Dict("a", pair), 5),
		"0 offsets":         records(Dict("a", pair)),
		"name is not":       records(Dict(1, pair), 0),
		"shape starts with": records(Dict("a", Must(tensor.New([]int32{1}))), 0),
	} {
		blob := Must(encode.Marshal(x))
		for _, err := range []error{decode.Verify(blob), decode.Unmarshal(blob, new(any))} {
			require.ErrorIs(t, err, format.ErrCorrupt, want)
			require.ErrorContains(t, err, want)
		}
	}
}

func TestVerifyReadsSparseIndices(t *testing.T) {
	for _, c := range []struct {
		format  string
		data    []int
		indices [][]int32
		want    string
	}{
		{"csr", []int{2}, [][]int32{{3, 0}, {0, 1, 2}}, ""},
		{"csr", []int{2}, [][]int32{{3, 9}, {0, 1, 1}}, ""}, // scipy leaves room past the last pointer
		{"csr", []int{2}, [][]int32{{4, 0}, {0, 1, 2}}, "index 4"},
		{"csr", []int{2}, [][]int32{{3, 0}, {1, 1, 2}}, "must rise"},
		{"csr", []int{2}, [][]int32{{3, 0}, {0, 2, 1}}, "must rise"},
		{"lil", []int{2}, [][]int32{{3, 0}, {0, 1, 3}}, "must rise"},
		{"csr", []int{2}, [][]int32{{3}, {0, 1, 1}}, "1 indices"},
		{"csc", []int{2}, [][]int32{{1, 0}, {0, 1, 2}}, "3 index pointers"},
		{"csc", []int{2}, [][]int32{{2, 0}, {0, 1, 2, 2, 2}}, "index 2"},
		{"bsr", []int{1, 1, 2}, [][]int32{{1}, {0, 1, 1}}, ""},
		{"bsr", []int{1, 1, 2}, [][]int32{{2}, {0, 1, 1}}, "index 2"},
		{"coo", []int{2}, [][]int32{{1, 0}, {3, -1}}, "index -1"},
		{"dok", []int{2}, [][]int32{{1, 0}, {3}}, "1 coordinates"},
		{"dia", []int{2, 1}, [][]int32{{1, 1}}, "repeated"},
	} {
		s := value.Sparse{Format: c.format, Shape: []int64{2, 4}, Data: Must(tensor.New([]float32{1, 2}, c.data...))}
		for _, index := range c.indices {
			s.Indices = append(s.Indices, Must(tensor.New(index)))
		}
		blob := Must(encode.Marshal(s))
		require.NoError(t, decode.Unmarshal(blob, new(any)))
		if err := decode.Verify(blob); c.want == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorIs(t, err, format.ErrCorrupt, c)
			require.ErrorContains(t, err, c.want)
		}
	}
}
