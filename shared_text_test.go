package offband_test

import (
	"bytes"
	"io"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// sharing returns values that repeat one long string in a column of each kind, and in the tree.
func sharing(prompt string, rows int) []any {
	var nested any = prompt
	for n := 1; n < rows; n *= 4 {
		nested = []any{nested, nested, int64(n), nested, nested}
	}
	return []any{
		slices.Repeat([]any{prompt}, rows), nested,
		slices.Repeat([]any{Dict("id", int64(7), "prompt", prompt, "all", slices.Repeat([]any{"é"}, 64))}, rows),
	}
}

func TestAPlanDoesNotHoldEveryCopyOfASharedString(t *testing.T) {
	for i, x := range sharing(strings.Repeat("p", 50_000), 4096) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		written := Must(Must(encode.New(x)).WriteTo(io.Discard))
		runtime.ReadMemStats(&after)
		require.Greater(t, written, int64(200e6))
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(150e6), i) // most of it is garbage from growing
	}
}

func TestStringsThatAPlanRefersToComeBack(t *testing.T) {
	stream := value.Arrow{Name: "arrow.table", Pieces: []*tensor.Tensor{Must(tensor.New(make([]byte, 64))), Must(tensor.New([]byte{1}))}}
	want := sharing(strings.Repeat("pé", 25_000), 256)
	plan := Must(encode.New(want, encode.Checksums(true)))
	var streamed bytes.Buffer
	Must(plan.WriteTo(&streamed))
	blob := Must(plan.Bytes())
	require.True(t, bytes.Equal(blob, streamed.Bytes()))
	require.NoError(t, decode.Verify(blob))
	require.True(t, reflect.DeepEqual(want, Must(decode.Parse(blob).Any())))

	head, buffers, err := Must(encode.New([]any{want, stream})).Frames()
	require.NoError(t, err)
	require.True(t, reflect.DeepEqual(want, Must(decode.Parse(head, decode.Buffers(buffers...)).Get(0).Any())))

	path := filepath.Join(t.TempDir(), "x.ofb")
	w := Must(encode.Create(path))
	require.NoError(t, w.Append(want))
	require.NoError(t, w.Commit())
	var got []any
	require.NoError(t, offband.ReadFile(path, &got))
	require.True(t, reflect.DeepEqual(want, got[0]))
}

func TestOneTensorStaysOneInEitherOrder(t *testing.T) {
	for _, shape := range [][]int{{1}, {}, {3, 1}, {0, 2}, {2, 2}} {
		one := Must(tensor.FromBytes(make([]byte, Must(tensor.SizeOf(tensor.Int8, shape))), tensor.Int8, shape, tensor.Fortran))
		blob := Must(offband.Marshal([]any{one, one}))
		copy(blob[64:], bytes.ReplaceAll(blob[64:], []byte("\xa1C"), []byte("\xa1F")))
		both := Must(decode.Parse(blob).Any()).([]any)
		require.Same(t, both[0], both[1], shape)
	}
}
