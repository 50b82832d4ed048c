package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/store"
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

// parallelCopy gives each core an equal part.
func parallelCopy(dst, src []byte) {
	var wg sync.WaitGroup
	size := len(src)/runtime.GOMAXPROCS(0) + 1
	for from := 0; from < len(src); from += size {
		wg.Go(func() { copy(dst[from:], src[from:min(from+size, len(src))]) })
	}
	wg.Wait()
}

const pageSize = 4096

// onPage returns size bytes that start on a page and are already in use.
func onPage(size int) []byte {
	b := mem.Bytes(randomFloats(size + pageSize))
	return b[-mem.Address(b)%pageSize:][:size]
}

// BenchmarkInto writes a large array into memory that is already in use.
func BenchmarkInto(b *testing.B) {
	xs := randomFloats(1 << 30)
	src, dst := mem.Bytes(xs), bytes.Repeat([]byte{1}, 1<<30+pageSize)
	for range 3 { // in turns, as a shared machine's bandwidth drifts
		b.Run("1GiB/offband", func(b *testing.B) {
			var plan *encode.Plan
			for b.Loop() {
				plan = must(encode.New(map[string]any{"x": xs}))
				must(0, plan.Into(dst))
			}
			checkFloats(b, decode.Parse(dst[:plan.Size()]), xs)
		})
		b.Run("1GiB/parallel-copy", func(b *testing.B) {
			for b.Loop() {
				parallelCopy(dst, src)
			}
			if !bytes.Equal(dst[:len(src)], src) {
				b.Fatal("the copy differs")
			}
		})
	}
}

// BenchmarkWorstOffset writes an array that starts at each multiple of 16 within
// a page, as some processors copy slowly when source and destination lie nearly
// alike in their pages. The peer always copies from one page's start to another's.
func BenchmarkWorstOffset(b *testing.B) {
	const size = 64 << 20
	src, dst := onPage(size+pageSize), onPage(size+pageSize)
	at := func(offset int) map[string]any {
		xs, _ := mem.Cast[float64](src[offset:][:size])
		return map[string]any{"x": xs}
	}
	check := func(b *testing.B, root decode.Value, offset int) { checkFloats(b, root, at(offset)["x"].([]float64)) }
	warmCopy := func() { parallelCopy(dst, src[:size]) }

	b.Run("Into", func(b *testing.B) {
		var plan *encode.Plan
		last := worstOffset(b, warmCopy, func(offset int) {
			plan = must(encode.New(at(offset)))
			must(0, plan.Into(dst))
		})
		check(b, decode.Parse(dst[:plan.Size()]), last)
	})
	b.Run("Marshal", func(b *testing.B) {
		var blob []byte
		freshCopy := func() { parallelCopy(mem.Uninitialized(size), src[:size]) }
		last := worstOffset(b, freshCopy, func(offset int) { blob = must(offband.Marshal(at(offset))) })
		check(b, decode.Parse(blob), last)
	})
	b.Run("Put", func(b *testing.B) {
		server := must(store.Serve(store.Config{}))
		defer server.Close()
		client := must(store.Dial(server.Address()))
		defer client.Close()
		id := must(client.Put(nil))
		last := worstOffset(b, warmCopy, func(offset int) {
			must(0, client.Delete(id))
			id = must(client.Put(at(offset)))
		})
		object := must(client.Get(id))
		defer object.Release()
		check(b, object.Root(), last)
	})
}

// worstOffset reports the times of ours and the peer at the offset where ours does
// worst, and returns it. The slowest of hundreds of single calls only shows the
// machine's noise, so the slower ones are timed again and again, by elimination.
// The figures come from a last round, which has no say in the choice.
func worstOffset(b *testing.B, peer func(), ours func(offset int)) int {
	medians := func(offset, calls int) (ourTime, peerTime float64) {
		var times [2][]float64
		for range calls {
			for i, call := range []func(){peer, func() { ours(offset) }} {
				start := time.Now()
				call()
				times[i] = append(times[i], float64(time.Since(start)))
			}
		}
		slices.Sort(times[0])
		slices.Sort(times[1])
		return times[1][calls/2], times[0][calls/2]
	}
	var offsets []int
	for _, i := range rand.Perm(pageSize / 16) {
		offsets = append(offsets, 16*i)
	}
	for calls := 1; len(offsets) > 1; calls += 2 {
		ratios := map[int]float64{}
		for _, offset := range offsets {
			ourTime, peerTime := medians(offset, calls)
			ratios[offset] = peerTime / ourTime
		}
		slices.SortFunc(offsets, func(x, y int) int { return cmp.Compare(ratios[x], ratios[y]) })
		offsets = offsets[:len(offsets)/4]
	}
	ourTime, peerTime := medians(offsets[0], 41)
	b.ReportMetric(ourTime, "ns/op")
	b.ReportMetric(peerTime, "parallel-copy-ns")
	b.ReportMetric(float64(offsets[0]), "offset")
	return offsets[0]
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
