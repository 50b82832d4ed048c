package bench

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// growthJobs returns calls on an input of size n, each of which counts to n.
func growthJobs(n int, path string) map[string]func() int {
	byName, byTuple := map[string][]float32{}, value.Dict{}
	for i := range n {
		byName[fmt.Sprint("block.", i)] = make([]float32, 1+i%7)
		byTuple = append(byTuple, value.Item{Key: value.Tuple{i, "k"}, Value: []any{i, nil}})
	}
	var deep any
	for range n / 100 {
		deep = value.Dict{{Key: "in", Value: deep}, {Key: "beside", Value: make([]string, 50)}}
	}
	names, tuples, nested := must(offband.Marshal(byName)), must(offband.Marshal(byTuple)), must(offband.Marshal(deep))
	batches := sampleBatches(2, n/4, 1)
	wide := array.NewTableFromRecords(batches[0].Schema(), batches)
	grid := must(must(tensor.New(make([]int16, 100*n), 100, n)).Transpose())
	count := func(read func(any) error) int {
		var got map[string][]float32
		must(0, read(&got))
		return len(got)
	}
	return map[string]func() int{
		"many-keys": func() int {
			return count(func(x any) error { return offband.Unmarshal(must(offband.Marshal(byName)), x) })
		},
		"tuple-keys": func() int { return len(must(decode.Parse(must(offband.Marshal(byTuple))).Any()).(value.Dict)) },
		"stream": func() int {
			var stream bytes.Buffer
			must(0, offband.Write(&stream, byName))
			return count(func(x any) error { return offband.Read(&stream, x) })
		},
		"writer-and-readfile": func() int {
			w := must(encode.Create(path))
			for key, xs := range byName {
				must(0, w.Set(key, xs))
			}
			must(0, w.Commit())
			return count(func(x any) error { return offband.ReadFile(path, x) })
		},
		"pickle": func() int {
			return count(func(x any) error { return pickle5.Unmarshal(must(pickle5.Marshal(byName)), x) })
		},
		"verify": func() int { return must(n, decode.Verify(tuples)) },
		"every-key": func() (found int) {
			for _, root := range []decode.Value{decode.Parse(names), decode.Parse(tuples)} {
				for key := range root.Entries() {
					found += min(1, must(root.Get(must(key.Any())).Len()))
				}
			}
			return found / 2
		},
		"deep-path": func() (levels int) {
			for v := decode.Parse(nested); v.Kind() == decode.KindMap; v = v.Get("in") {
				levels++
			}
			return 100 * levels
		},
		"many-columns": func() int {
			frame := decode.Parse(must(offband.Marshal(must(table.ToFrame(wide, "")))))
			return 4 * int(must(table.From(frame)).NumCols())
		},
		"strided-values": func() int { return len(must(tensor.Values[float64](grid))) / 100 },
	}
}

// BenchmarkGrowth sets each call on a large input beside ten on a tenth of it.
// A ratio near 1 is linear, and near 0.1 quadratic.
func BenchmarkGrowth(b *testing.B) {
	const small = 2000
	for library, repeats := range map[string]int{"offband": 1, "offband-10x-small": 10} {
		n := 10 * small / repeats
		for name, job := range growthJobs(n, filepath.Join(b.TempDir(), "x.ofb")) {
			b.Run(name+"/"+library, func(b *testing.B) {
				for b.Loop() {
					for range repeats {
						if got := job(); got != n {
							b.Fatalf("counted %d, not %d", got, n)
						}
					}
				}
			})
		}
	}
}
