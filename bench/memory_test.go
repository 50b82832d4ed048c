package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/tensor"
)

func randomFloats(size int) []float64 {
	xs := make([]float64, size/8)
	for i := range xs {
		xs[i] = rand.Float64()
	}
	return xs
}

func checkFloats(b *testing.B, root decode.Value, want []float64) {
	if !bytes.Equal(must(must(root.Get("x").Tensor()).Bytes()), mem.Bytes(want)) {
		b.Fatal("the array did not come back")
	}
}

// BenchmarkInto writes a large array into memory that is already in use.
func BenchmarkInto(b *testing.B) {
	for _, mebibytes := range []int{64, 1024} {
		xs := randomFloats(mebibytes << 20)
		src, dst := mem.Bytes(xs), bytes.Repeat([]byte{1}, mebibytes<<20+4096)
		for range 5 { // in turns, as a shared machine's bandwidth drifts
			b.Run(fmt.Sprintf("%dMiB/offband", mebibytes), func(b *testing.B) {
				var plan *encode.Plan
				for b.Loop() {
					plan = must(encode.New(map[string]any{"x": xs}))
					must(0, plan.Into(dst))
				}
				checkFloats(b, decode.Parse(dst[:plan.Size()]), xs)
			})
			b.Run(fmt.Sprintf("%dMiB/parallel-copy", mebibytes), func(b *testing.B) {
				threads := runtime.GOMAXPROCS(0)
				for b.Loop() {
					var wg sync.WaitGroup
					for i := range threads {
						from, to := len(src)/threads*i, min(len(src)/threads*(i+1)+threads, len(src))
						wg.Go(func() { copy(dst[from:to], src[from:to]) })
					}
					wg.Wait()
				}
				if !bytes.Equal(dst[:len(src)], src) {
					b.Fatal("the copy differs")
				}
			})
		}
	}
}

// BenchmarkWriteFile compares a checksummed file with the same bytes written
// plainly: to a new file that is synced and renamed, and its directory synced.
func BenchmarkWriteFile(b *testing.B) {
	xs := randomFloats(1 << 30)
	dir := must(os.Open(b.TempDir()))
	defer dir.Close()
	path := filepath.Join(dir.Name(), "x")
	for range 3 { // in turns, as the disk's speed drifts
		b.Run("1GiB/offband", func(b *testing.B) {
			for b.Loop() {
				must(0, offband.WriteFile(path, map[string]any{"x": xs}))
			}
			f := must(offband.Open(path))
			defer f.Close()
			checkFloats(b, f.Root(), xs)
		})
		must(0, os.Remove(path))
		b.Run("1GiB/plain-write", func(b *testing.B) {
			for b.Loop() {
				f := must(os.Create(path + ".tmp"))
				must(f.Write(mem.Bytes(xs)))
				must(0, f.Sync())
				must(0, f.Close())
				must(0, os.Rename(f.Name(), path))
				must(0, dir.Sync())
			}
			m := must(mmap.Open(path))
			defer m.Close()
			if !bytes.Equal(m.Bytes(), mem.Bytes(xs)) {
				b.Fatal("the file differs")
			}
		})
		must(0, os.Remove(path))
	}
}

// BenchmarkOpen opens a file and reaches one tensor and one of 200,000 strings.
// The larger file must take no longer than the smaller, which stands as its peer.
func BenchmarkOpen(b *testing.B) {
	words := make([]string, 200_000)
	for i := range words {
		words[i] = fmt.Sprint(i)
	}
	write := func(size int64) string {
		path := filepath.Join(b.TempDir(), "x.ofb")
		w := must(encode.Create(path, encode.Checksums(false)))
		must(0, w.Set("words", words))
		must(tensor.View[float64](must(w.Reserve("x", tensor.Float64, int(size/8)))))[size/8-1] = 2.5
		return must(path, w.Commit())
	}
	paths := map[string]string{"offband": write(10e9), "offband-100MB": write(100e6)}
	for range 3 {
		for name, path := range paths {
			b.Run("10GB-file/"+name, func(b *testing.B) {
				for b.Loop() {
					f := must(offband.Open(path))
					xs := must(tensor.View[float64](must(f.Root().Get("x").Tensor())))
					if xs[len(xs)-1] != 2.5 || must(f.Root().Get("words", 123_456).Text()) != "123456" {
						b.Fatal("wrong values")
					}
					must(0, f.Close())
				}
			})
		}
	}
}
