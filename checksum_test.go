package offband_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

type summedRow struct {
	ID   int16
	Name string `offband:"name,omitempty"`
	Tags []int8 `offband:"tags,list"`
}

// summedFile has a buffer of each kind. Its root is a packed column under a column of keys.
func summedFile(t *testing.T) []byte {
	rows, vectors := make([]summedRow, 64), make([][]int8, 64)
	for i := range rows {
		rows[i], vectors[i] = summedRow{int16(i), "ab"[:i%3], []int8{1, 2}[:i%2+1]}, []int8{int8(i)}[:i/61]
	}
	ints := array.NewInt64Builder(memory.DefaultAllocator)
	ints.AppendValues([]int64{7, 8, 9}, nil)
	path := filepath.Join(t.TempDir(), "x.ofb")
	w := Must(encode.Create(path))
	for _, item := range Dict(
		"w", Must(tensor.New([]float32{1, 2, 3, 4, 5, 6}, 2, 3)), "v", []float32{6, 5, 4, 3, 2, 1},
		"text", Must(tensor.FromStrings([]string{"a", "bc"})), "torch", value.Torch{Data: Must(tensor.New([]int16{1, 2}))},
		"scalar", value.Scalar{DType: tensor.Int8, Bytes: []byte{5}}, "n", 12345, "rows", rows, "vectors", vectors, "arrow", ints.NewArray(),
		"series", value.Series{Index: value.RangeIndex{Stop: 2, Step: 1}, Values: Must(tensor.New([]int32{3, 4}))},
	) {
		require.NoError(t, w.Set(item.Key.(string), item.Value))
	}
	require.NoError(t, w.Commit())
	return Must(os.ReadFile(path))
}

func into[T any](path ...any) func(offband.Value) (any, error) {
	return func(root offband.Value) (any, error) {
		var x T
		err := root.Get(path...).Unmarshal(&x)
		return x, err
	}
}

func fromTensor[T any](key string, use func(*tensor.Tensor) (T, error)) func(offband.Value) (any, error) {
	return func(root offband.Value) (any, error) {
		t, err := root.Get(key).Tensor()
		if err != nil {
			return nil, err
		}
		return use(t)
	}
}

var copiers = map[string]func(offband.Value) (any, error){
	"slice": into[[]float32]("w"), "nested": into[[][]float64]("w"), "array": into[[6]float32]("v"), "element": into[float32]("w", 1, 2),
	"strings": into[[]string]("text"), "torch": into[[]int16]("torch"), "int": into[int]("n"), "rows": into[[]summedRow]("rows"),
	"row": into[summedRow]("rows", 62), "row as any": into[any]("rows", 62), "cell": into[string]("rows", 62, "name"),
	"tag": into[int]("rows", 63, "tags", 1), "vectors": into[[][]int8]("vectors"), "vector": into[[]int8]("vectors", 62),
	"arrow": into[[]int64]("arrow"), "arrow cell": into[int]("arrow", 1), "series": into[[]int32]("series"), "label": into[map[int]int]("series"),
	"struct": into[struct{ W, V []float32 }](),
	"Values": fromTensor("w", tensor.Values[float32]), "conversion": fromTensor("v", tensor.Values[float64]),
	"scalar": fromTensor("scalar", tensor.Values[int]), "Strings": fromTensor("text", tensor.Strings),
	"Clone": fromTensor("w", (*tensor.Tensor).Clone),
	"At":    fromTensor("torch", func(t *tensor.Tensor) (any, error) { return t.At(1) }),
	"WriteTo": fromTensor("w", func(t *tensor.Tensor) ([]byte, error) {
		var out bytes.Buffer
		_, err := Must(t.Transpose()).WriteTo(&out)
		return out.Bytes(), err
	}),
	"after a view": fromTensor("v", func(t *tensor.Tensor) ([]float32, error) {
		_, _ = tensor.View[float32](t)
		return tensor.Values[float32](t)
	}),
	"Marshal tensor": fromTensor("w", func(t *tensor.Tensor) ([]byte, error) { return offband.Marshal(t) }),
	"Marshal root":   func(root offband.Value) (any, error) { return offband.Marshal(root) },
	"Marshal table": func(root offband.Value) (any, error) {
		var both [2]arrow.Table
		var errs [2]error
		both[0], errs[0] = table.From(root.Get("arrow"))
		both[1], errs[1] = table.From(root.Get("series"))
		if err := errors.Join(errs[:]...); err != nil {
			return nil, err
		}
		return offband.Marshal(both)
	},
	"Frames": func(root offband.Value) (any, error) {
		plan, err := encode.New(root, encode.Checksums(true))
		if err != nil {
			return nil, err
		}
		blob, _, err := plan.Frames()
		return blob, err
	},
}

func TestNoCopyGivesAChangedByte(t *testing.T) {
	sound := summedFile(t)
	for name, copier := range copiers {
		t.Run(name, func(t *testing.T) {
			want, blob, caught := Must(copier(decode.Parse(sound))), slices.Clone(sound), 0
			for i := range blob {
				blob[i] ^= 1 << (i % 8)
				if got, err := copier(decode.Parse(blob)); err == nil {
					require.Equal(t, want, got, "byte %d", i)
				} else {
					caught++
				}
				blob[i] = sound[i]
			}
			require.Greater(t, caught, format.HeaderSize)
		})
	}
}

// damaged returns a file whose tensor "w" has a flipped bit, beside a sound "v".
func damaged(t *testing.T, length int) string {
	w := slices.Repeat([]int32{0x11223344}, length)
	path := write(t, Dict("w", w, "v", []int32{1, 2, 3}))
	blob := Must(os.ReadFile(path))
	blob[bytes.Index(blob, Must(Must(tensor.New(w[:2])).Bytes()))+5] ^= 4
	require.NoError(t, os.WriteFile(path, blob, 0o600))
	return path
}

func TestDamageStopsEveryWriterButNoView(t *testing.T) {
	for _, length := range []int{4, 1 << 20} {
		path, out := damaged(t, length), t.TempDir()
		other := Must(foreign.Open(path))
		defer other.Close()
		for _, root := range []offband.Value{open(t, path).Root(), other.Root()} {
			require.Len(t, Must(tensor.View[int32](Must(root.Get("w").Tensor()))), length)
			require.Len(t, Must(decode.Column[int32](root.Get("w"))), length)
			errs := []error{
				offband.WriteFile(filepath.Join(out, "x.ofb"), root), offband.Write(io.Discard, root),
				foreign.WriteFile(filepath.Join(out, "x.npy"), root.Get("w")), root.Get("w").Unmarshal(new([]int64)),
			}
			for _, extension := range []string{".ofb", ".pkl", ".npz", ".safetensors"} {
				errs = append(errs, foreign.WriteFile(filepath.Join(out, "x"+extension), root))
			}
			errs = append(errs, foreign.WriteFile(filepath.Join(out, "x.arrow"), decode.ValueOf(Dict("w", Must(root.Get("w").Tensor())))))
			for i, err := range errs {
				require.ErrorIs(t, err, format.ErrCorrupt, i)
				require.ErrorContains(t, err, "checksum", i)
			}
			require.Empty(t, Must(os.ReadDir(out)))
			require.Equal(t, []int32{1, 2, 3}, Must(into[[]int32]("v")(root)))
		}
	}
}

func TestDamagedBytesAreNotCopied(t *testing.T) {
	blob := Must(offband.Marshal(Dict("b", bytes.Repeat([]byte("x"), 5000)), encode.Checksums(true)))
	blob[1000] ^= 1
	_, err := decode.Parse(blob).Get("b").Bytes()
	require.ErrorContains(t, err, "checksum")
}

func TestAWriteToAViewIsNotDamage(t *testing.T) {
	for _, length := range []int{4, 100_000} {
		path := write(t, Dict("w", make([]int32, length), "list", struct {
			X []int64 `offband:"x,list"`
		}{make([]int64, 100)}))
		other := Must(foreign.Open(path))
		defer other.Close()
		for i, root := range []offband.Value{open(t, path).Root(), other.Root(), decode.Parse(Must(os.ReadFile(path)))} {
			w := Must(root.Get("w").Tensor())
			Must(tensor.View[int32](w))[1] = 7
			Must(decode.Column[int64](root.Get("list", "x")))[2] = 8
			require.Equal(t, int32(7), Must(tensor.Values[int32](w))[1], i)
			var back struct{ W []int32 }
			require.NoError(t, offband.ReadFile(write(t, root), &back), i)
			require.Equal(t, int32(7), back.W[1])
		}
	}
}

func TestABufferIsSummedOnce(t *testing.T) {
	words := make([]string, 100)
	for i := range words {
		words[i] = "word" + strconv.Itoa(i)
	}
	blob := Must(offband.Marshal(Dict("words", words, "w", []int32{1, 2}), encode.Checksums(true)))
	root := decode.Parse(blob)
	var readers sync.WaitGroup
	for i := range 4 {
		readers.Go(func() {
			if got := fmt.Sprint(Must(root.Get("words", i).Text()), Must(root.Get("w", 1).Int())); got != words[i]+"2" {
				t.Error(got)
			}
		})
	}
	readers.Wait()
	blob[bytes.Index(blob, []byte("word99"))] = 'W' // only a second pass would notice
	require.Equal(t, "word5", Must(root.Get("words", 5).Text()))
	_, err := decode.Parse(blob).Get("words", 5).Text()
	require.ErrorContains(t, err, "checksum")
}
