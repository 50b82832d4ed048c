package encode_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
)

func create(t *testing.T) (*encode.Writer, string) {
	path := filepath.Join(t.TempDir(), "x.ofb")
	w := Must(encode.Create(path))
	t.Cleanup(func() { require.NoError(t, w.Close()) })
	return w, path
}

func read[T any](t *testing.T, path string) (x T) {
	require.NoError(t, decode.Verify(Must(os.ReadFile(path))))
	require.NoError(t, decode.ReadFile(path, &x))
	return x
}

func TestWriterMakesAMap(t *testing.T) {
	w, path := create(t)
	words := slices.Repeat([]string{"abc"}, 100)
	require.NoError(t, w.Set("words", words))
	grid := Must(w.Reserve("grid", tensor.DTypeOf[int32](), 3, 5))
	Must(w.Reserve("none", tensor.Int8, 0))
	require.NoError(t, w.Set("tail", []int32{1, 2}))
	copy(Must(tensor.View[int32](grid)), ramp(14))

	require.ErrorContains(t, w.Set("words", 1), "at $.words: the key is already")
	require.ErrorContains(t, w.Set("bad", []any{ramp(3), func() {}}), "at $.bad[1]")
	require.ErrorContains(t, w.Set("\xff", 1), "UTF-8")
	require.ErrorContains(t, w.Append(1), "holds a map")
	_, err := w.Reserve("bad", tensor.Int8, -1)
	require.ErrorContains(t, err, "at $.bad")
	require.NoFileExists(t, path)
	require.NoError(t, w.Commit())

	type file struct {
		Words      []string
		Grid, Tail []int32
		None       []int8
	}
	require.Equal(t, file{words, append(ramp(14), 0), []int32{1, 2}, []int8{}}, read[file](t, path))
	_, err = tensor.View[int32](grid)
	require.ErrorIs(t, err, tensor.ErrClosed)
	require.ErrorContains(t, w.Commit(), "closed")
}

func TestWriterMakesAList(t *testing.T) {
	w, path := create(t)
	batch := []int32{0}
	reused := Must(tensor.New(batch))
	for batch[0] = range int32(3) {
		require.NoError(t, w.Append(reused))
	}
	require.ErrorContains(t, w.Set("a", 1), "holds a list")
	require.NoError(t, w.Commit())
	require.Equal(t, [][]int32{{0}, {1}, {2}}, read[[][]int32](t, path))

	w, path = create(t)
	require.NoError(t, w.Commit())
	require.Equal(t, map[string]int{}, read[map[string]int](t, path))
}

func TestWriterLeavesNothingUnlessItCommits(t *testing.T) {
	w, path := create(t)
	require.Error(t, w.Set("a", mem.Deferred{Size: 1, Write: func(io.Writer) error { return io.ErrClosedPipe }}))
	require.ErrorIs(t, w.Commit(), io.ErrClosedPipe)
	require.Empty(t, Must(os.ReadDir(filepath.Dir(path))))
}
