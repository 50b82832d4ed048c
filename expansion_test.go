package offband_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/value"
)

type (
	namedFlag bool
	namedBox  struct{ Flag namedFlag }
	deepFlag  struct {
		A struct{ B struct{ C bool } }
	}
)

func init() {
	value.Register[namedFlag]("expansion.Flag")
	value.Register[namedBox]("expansion.Box")
}

func TestDeepRowsOfOneByteAreReadWithDefaultLimits(t *testing.T) {
	rows := make([]deepFlag, 1_200_000)
	rows[77].A.B.C = true
	blob := Must(offband.Marshal(rows))
	require.Less(t, len(blob), 4*len(rows))
	require.NoError(t, decode.Verify(blob))
	var typed []deepFlag
	require.NoError(t, offband.Unmarshal(blob, &typed))
	require.True(t, reflect.DeepEqual(rows, typed))
	require.Less(t, len(Must(offband.Marshal(rows[:20_000]))), 21_000, "a blob that readers take is not lengthened")
}

func TestASkippedFieldIsNotChargedToTheInput(t *testing.T) {
	type row struct {
		ID      uint8
		Scratch [4096]byte `offband:"-"`
	}
	rows := make([]row, 20_000)
	rows[19_999].ID = 7
	blob := Must(offband.Marshal(rows))
	var values []row
	var pointers []*row
	require.NoError(t, offband.Unmarshal(blob, &values))
	require.NoError(t, offband.Unmarshal(blob, &pointers))
	require.Equal(t, []uint8{7, 7}, []uint8{values[19_999].ID, pointers[19_999].ID})
}

// sparseType returns a type whose zero value has many parts and takes few bytes in a column.
func sparseType(random *rand.Rand, depth int) reflect.Type {
	if depth == 0 {
		return reflect.TypeOf([]any{true, true, uint8(0), namedFlag(true), namedBox{}, "", struct{}{}, [0]int8{}}[random.IntN(8)])
	}
	if random.IntN(40) == 0 {
		return reflect.ArrayOf(2, sparseType(random, depth-1))
	}
	fields := make([]reflect.StructField, 1+random.IntN(30)/29)
	for i := range fields {
		name := fmt.Sprint("F", i, strings.Repeat("x", []int{0, 0, 40, 2000}[random.IntN(4)]))
		fields[i] = reflect.StructField{Name: name, Type: sparseType(random, depth-1)}
	}
	return reflect.StructOf(fields)
}

func TestRepetitiveValuesAreReadHoweverTheyAreWritten(t *testing.T) {
	// Writers use an eighth of the floor. So low a limit lets small values reach it.
	limits := decode.WithLimits(format.Limits{Floor: format.DefaultFloor / 8})
	random, path := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "x.ofb")
	for range 9 {
		const n = 20_000
		typ := reflect.SliceOf(sparseType(random, 8+random.IntN(16)))
		rows := reflect.MakeSlice(typ, n, n)
		var read func(target any) error
		switch target := rows.Interface(); random.IntN(3) {
		case 0:
			blob := Must(offband.Marshal([]any{target}))
			read = func(target any) error { return offband.Unmarshal(blob, target, limits) }
		case 1:
			head, buffers, err := Must(encode.New([]any{target})).Frames()
			require.NoError(t, err)
			read = func(target any) error { return offband.Unmarshal(head, target, limits, decode.Buffers(buffers...)) }
		default:
			w := Must(encode.Create(path))
			for from := 0; from < n; from += n / 20 {
				require.NoError(t, w.Append(rows.Slice(from, from+n/20).Interface()))
			}
			require.NoError(t, w.Commit())
			read = func(target any) error { return offband.ReadFile(path, target, limits) }
		}
		var parts [][]any
		require.NoError(t, read(&parts))
		require.Equal(t, n, len(parts)*len(parts[0]))
		require.NoError(t, read(reflect.New(reflect.SliceOf(typ)).Interface()))
	}
}
