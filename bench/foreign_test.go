package bench

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"codeberg.org/sbinet/npyio"
	"codeberg.org/sbinet/npyio/npz"
	"github.com/nlpodyssey/safetensors"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Each reading job gets one array as a []float32 and checks its last element.

func foreignRamp(b *testing.B, n int) ([]float32, *tensor.Tensor) {
	xs := make([]float32, n)
	for i := range xs {
		xs[i] = float32(i)
	}
	t, err := tensor.New(xs)
	require.NoError(b, err)
	return xs, t
}

// foreignArrays returns count arrays of n elements, and the name of the last.
func foreignArrays(b *testing.B, count, n int) (arrays value.Dict, last string) {
	_, t := foreignRamp(b, n)
	for i := range count {
		last = fmt.Sprintf("layers.%d.weight", i)
		arrays = append(arrays, value.Item{Key: last, Value: t})
	}
	return arrays, last
}

func foreignFile(b *testing.B, name string, x any) (path string, data []byte) {
	path = filepath.Join(b.TempDir(), name)
	require.NoError(b, foreign.WriteFile(path, decode.ValueOf(x)))
	data, err := os.ReadFile(path)
	require.NoError(b, err)
	return path, data
}

func foreignRead(b *testing.B, library string, n int, read func() (float32, error)) {
	b.Run(library, func(b *testing.B) {
		for b.Loop() {
			if last, err := read(); err != nil || last != float32(n-1) {
				b.Fatal(last, err)
			}
		}
	})
}

func foreignLast(f *foreign.File, err error, path ...any) (float32, error) {
	if err != nil {
		return 0, err
	}
	defer f.Close()
	t, err := f.Root().Get(path...).Tensor()
	if err != nil {
		return 0, err
	}
	return foreignEnd(tensor.View[float32](t))
}

func foreignEnd(xs []float32, err error) (float32, error) {
	if err != nil {
		return 0, err
	}
	return xs[len(xs)-1], nil
}

var foreignSizes = []struct {
	name string
	n    int
}{{"1KB", 256}, {"64MB", 16 << 20}}

func BenchmarkReadNpy(b *testing.B) {
	for _, c := range foreignSizes {
		b.Run(c.name, func(b *testing.B) {
			_, t := foreignRamp(b, c.n)
			path, _ := foreignFile(b, "x.npy", t)
			foreignRead(b, "offband", c.n, func() (float32, error) {
				f, err := foreign.Open(path)
				return foreignLast(f, err)
			})
			foreignRead(b, "npyio", c.n, func() (float32, error) {
				f, err := os.Open(path)
				if err != nil {
					return 0, err
				}
				defer f.Close()
				var xs []float32
				err = npyio.Read(bufio.NewReader(f), &xs)
				return foreignEnd(xs, err)
			})
		})
	}
}

func BenchmarkReadNpz(b *testing.B) {
	b.Run("one-of-16x4MB", func(b *testing.B) {
		const n = 1 << 20
		arrays, last := foreignArrays(b, 16, n)
		path, _ := foreignFile(b, "x.npz", arrays)
		foreignRead(b, "offband", n, func() (float32, error) {
			f, err := foreign.Open(path)
			return foreignLast(f, err, last)
		})
		foreignRead(b, "npyio", n, func() (float32, error) {
			r, err := npz.Open(path)
			if err != nil {
				return 0, err
			}
			defer r.Close()
			member, err := r.Open(last + ".npy") // r.Read does not buffer, and is far slower
			if err != nil {
				return 0, err
			}
			defer member.Close()
			var xs []float32
			err = npyio.Read(bufio.NewReader(member), &xs)
			return foreignEnd(xs, err)
		})
	})
}

// The peer parses bytes and leaves their source to its caller, so from memory
// neither side copies. From a file it gets os.ReadFile.
func BenchmarkReadSafetensors(b *testing.B) {
	for _, c := range []struct {
		name     string
		count, n int
	}{{"3x1KB", 3, 256}, {"10000x1KB", 10_000, 256}, {"64x1MB", 64, 256 << 10}} {
		arrays, last := foreignArrays(b, c.count, c.n)
		path, data := foreignFile(b, "x.safetensors", arrays)
		peer := func(data []byte, err error) (float32, error) {
			if err != nil {
				return 0, err
			}
			all, err := safetensors.Deserialize(data)
			view, _ := all.Tensor(last)
			xs, _ := mem.Cast[float32](view.Data())
			return foreignEnd(xs, err)
		}
		b.Run(c.name+"-memory", func(b *testing.B) {
			foreignRead(b, "offband", c.n, func() (float32, error) {
				f, err := foreign.Parse(data)
				return foreignLast(f, err, last)
			})
			foreignRead(b, "nlpodyssey", c.n, func() (float32, error) { return peer(data, nil) })
		})
		b.Run(c.name+"-file", func(b *testing.B) {
			foreignRead(b, "offband", c.n, func() (float32, error) {
				f, err := foreign.Open(path)
				return foreignLast(f, err, last)
			})
			foreignRead(b, "nlpodyssey", c.n, func() (float32, error) { return peer(os.ReadFile(path)) })
		})
	}
}
