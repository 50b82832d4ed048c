package offband_test

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func TestStringsOfEveryShortLengthAreCopiedAndChecked(t *testing.T) {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	for n := range len(letters) {
		for _, rows := range []int{2, 64} {
			want, got := slices.Repeat([]string{letters[:n], "é" + letters[:n]}, rows/2), []string{}
			require.NoError(t, offband.Unmarshal(Must(offband.Marshal(want)), &got))
			require.Equal(t, want, got)
		}
		for at := range n {
			bad := letters[:at] + "\x80" + letters[at+1:n]
			_, err := offband.Marshal([]string{"first", bad})
			require.ErrorContains(t, err, "$[1]")
			tree := msgp.AppendArray(nil, []string{"first", bad}, msgp.AppendString)
			require.ErrorIs(t, offband.Unmarshal(format.Plain(tree), new([]string)), format.ErrUTF8)
		}
	}
}

type Corner struct{ X, Y int }

type message struct {
	ID     int64
	Small  int32
	Score  float64
	OK     bool
	Text   string
	Words  []string
	Many   []string
	Pair   []int `offband:",list"`
	Inner  struct{ A, B string }
	Extra  any
	Counts map[string]int64
	Note   string `offband:",omitempty"`
	Long   int    `offband:"a_key_that_is_longer_than_thirty_two_bytes"`
	*Corner
}

func sampleMessages() []message {
	ms := make([]message, 6)
	for i, id := range []int64{0, 127, 128, -1, -33, math.MinInt64} {
		ms[i] = message{
			ID: id, Small: int32(id), Score: math.Inf(i - 1), OK: i%2 == 0, Text: strings.Repeat("t", 7*i), Words: []string{"a", "b"}[:i%3],
			Pair: []int{i, -i}, Extra: []any{1.5, "s", id, value.Tuple{true}}[i%4], Counts: map[string]int64{"n": id}, Long: i,
		}
	}
	ms[1].Many, ms[2].Note, ms[2].Corner, ms[3].Corner = make([]string, 64), "note", &Corner{1, 2}, &Corner{3, 4}
	return ms
}

func TestShortListsOfStructsComeBack(t *testing.T) {
	var got []message
	require.NoError(t, offband.Unmarshal(Must(offband.Marshal(sampleMessages())), &got))
	require.Equal(t, sampleMessages(), got)

	got[1].Words = append(got[1].Words, "appended")
	require.Equal(t, sampleMessages()[2:], got[2:], "neighbouring slices share no spare capacity")
}

// Typed reading takes short cuts through the bytes, which reading into an any does not.
func TestDamagedMessagesAreReadAsThroughAnAny(t *testing.T) {
	ms := sampleMessages()[2:4]
	blob, agreed := Must(offband.Marshal(ms)), 0
	for i := format.HeaderSize; i < len(blob); i++ {
		for bit := range 8 {
			blob[i] ^= 1 << bit
			var direct, indirect []message
			var tree any
			err := offband.Unmarshal(blob, &direct)
			if offband.Unmarshal(blob, &tree) == nil {
				other := decode.ValueOf(tree).Unmarshal(&indirect)
				require.Equal(t, other == nil, err == nil, "byte %d, bit %d: %v; %v", i, bit, err, other)
				if err == nil && reflect.DeepEqual(direct, indirect) {
					agreed++
				} else if err == nil { // NaN equals nothing
					require.Equal(t, Must(offband.Marshal(indirect)), Must(offband.Marshal(direct)))
				}
			}
			blob[i] ^= 1 << bit
		}
	}
	require.Greater(t, agreed, 500)
}

func TestTensorsThatRecurInAnyOrderStayOne(t *testing.T) {
	var pool []*tensor.Tensor
	for i := range 9 {
		pool = append(pool, Must(tensor.New(make([]int16, 6*i), 2, 3*i)), Must(tensor.New([]float32{1}, []int{}...)))
	}
	for _, n := range []int{40, 200} {
		want := make([]*tensor.Tensor, n)
		for i := range want {
			want[i] = pool[i*i*i/7%len(pool)]
		}
		var got []*tensor.Tensor
		require.NoError(t, offband.Unmarshal(Must(offband.Marshal(want)), &got))
		for i := range got {
			require.Equal(t, want[i].String(), got[i].String())
			require.Equal(t, slices.Index(want, want[i]), slices.Index(got, got[i]))
		}
	}
}
