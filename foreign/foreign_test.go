package foreign_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// grid is the array in most of the files that testdata/generate.py writes.
var grid = [][]float32{{0, 1, 2}, {3, 4, 5}}

func open(t *testing.T, path string, options ...decode.Option) *foreign.File {
	t.Helper()
	f, err := foreign.Open(path, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func parse(t *testing.T, data []byte, options ...decode.Option) *foreign.File {
	t.Helper()
	f, err := foreign.Parse(data, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func sample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

func as[T any](t *testing.T, v decode.Value) (x T) {
	t.Helper()
	require.NoError(t, v.Unmarshal(&x))
	return x
}

func isMapped(t *testing.T, f *foreign.File, v decode.Value) bool {
	t.Helper()
	data, _ := as[*tensor.Tensor](t, v).Memory()
	return mem.Address(data)-mem.Address(f.Bytes()) < uintptr(len(f.Bytes()))
}

func TestArrays(t *testing.T) {
	for name, want := range map[string]string{
		"fortran.npy": "npy", "stored.npz": "npz", "deflated.npz": "npz", "model.safetensors": "safetensors",
		"checkpoint.pt": "torch", "legacy.pt": "torch", "tensors.pkl": "pickle", "model.joblib": "joblib",
		"model.joblib.zlib": "joblib zlib", "model.joblib.gzip": "joblib gzip", "model.joblib.bz2": "joblib bzip2",
		"model.joblib.xz": "joblib xz", "model.joblib.lzma": "joblib lzma", "model.joblib.lz4": "joblib lz4",
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, "testdata/"+name)
			assert.Equal(t, want, strings.TrimSpace(f.Format()+" "+f.Compression()))
			assert.NoError(t, f.Verify())
			v := f.Root()
			if want != "npy" {
				v = v.Get("w")
			}
			assert.Equal(t, grid, as[[][]float32](t, v))
			assert.Equal(t, f.Compression() == "" && name != "deflated.npz", isMapped(t, f, v))

			w := as[*tensor.Tensor](t, v)
			require.NoError(t, f.Close())
			_, err := tensor.Values[float32](w)
			assert.ErrorIs(t, err, tensor.ErrClosed)
			assert.ErrorIs(t, v.Unmarshal(new(any)), tensor.ErrClosed)
			assert.ErrorIs(t, f.Verify(), tensor.ErrClosed)
		})
	}
}

func TestObjectsAndSparse(t *testing.T) {
	assert.Equal(t, []any{"k", nil, int64(3)}, as[value.Objects](t, open(t, "testdata/objects.npy").Root()).Items)
	assert.Equal(t, []any{"a", nil}, as[value.Objects](t, open(t, "testdata/model.joblib").Root().Get("names")).Items)
	sparse := open(t, "testdata/sparse.npz").Root()
	assert.Equal(t, []int64{2, 3}, as[value.Sparse](t, sparse).Shape)
	assert.Equal(t, [][]int{{0, 0, 1, 1, 1}, {1, 2, 0, 1, 2}}, as[[][]int](t, sparse.Get("indices")))
}

func TestTables(t *testing.T) {
	for _, name := range []string{"table.arrow", "table.arrows", "table.pkl", "polars.pkl"} {
		t.Run(name, func(t *testing.T) {
			if name == "table.pkl" && !mem.LittleEndian {
				t.Skip("pickled pyarrow arrays stay inert on big-endian machines")
			}
			f := open(t, "testdata/"+name)
			assert.NoError(t, f.Verify())
			got := as[arrow.Table](t, f.Root())
			assert.Equal(t, "[1 2 (null)]", got.Column(0).Data().Chunk(0).String())
			assert.Equal(t, `[["a"] [] ["b" "c"]]`, got.Column(1).Data().Chunk(0).String())
		})
	}
}

func TestCheckpoint(t *testing.T) {
	for _, name := range []string{"checkpoint.pt", "legacy.pt"} {
		f := open(t, "testdata/"+name)
		get := f.Root().Get
		assert.Same(t, as[value.Torch](t, get("w")).Data, as[value.Torch](t, get("tied")).Data)
		assert.Equal(t, []float32{0, 3, 1, 4, 2, 5}, as[[]float32](t, get("transposed")))
		assert.Equal(t, []float32{1, 2, 4, 5}, as[[]float32](t, get("sliced")))
		assert.True(t, isMapped(t, f, get("transposed")) && isMapped(t, f, get("sliced")))
		parameter := as[value.Torch](t, get("parameter"))
		assert.True(t, parameter.Parameter && parameter.RequiresGrad && parameter.Data.DType() == tensor.BFloat16)
		assert.Equal(t, []complex64{1 - 2i}, as[[]complex64](t, get("conj")))
		assert.Equal(t, []float32{-2}, as[[]float32](t, get("neg")))
		assert.Equal(t, []float32{1}, as[[]float32](t, get("noted")))
		assert.Equal(t, [][]int{{0, 0, 1, 1, 1}, {1, 2, 0, 1, 2}}, as[[][]int](t, get("coo", "indices")))
		assert.Equal(t, [][]int{{1, 2, 0, 1, 2}, {0, 2, 5}}, as[[][]int](t, get("csr", "indices")))
		assert.Equal(t, "csr", as[string](t, get("csr", "format")))
		assert.Equal(t, []int{1, 3, 5, 7, 9, 11}, as[[]int](t, get("quantized", "data")))
		assert.Equal(t, 0.25, as[float64](t, get("loss")))
		assert.Contains(t, f.Globals(), "torch._utils._rebuild_tensor_v2")
		assert.True(t, slices.IsSorted(f.Globals()))
	}
	assert.Equal(t, grid, as[[][]float32](t, open(t, "testdata/checkpoint.pt").Root().Get("float8")))
}

func TestUnalignedArraysCanBeCopied(t *testing.T) {
	data := append([]byte{0}, sample(t, "model.safetensors")...)
	w := as[*tensor.Tensor](t, parse(t, data[1:]).Root().Get("w"))
	_, err := tensor.View[float32](w)
	assert.ErrorContains(t, err, "tensor.Values")
	xs, err := tensor.Values[float32](w)
	require.NoError(t, err)
	assert.Equal(t, slices.Concat(grid...), xs)
}

func samples(t *testing.T, test func(t *testing.T, data []byte)) {
	entries, err := os.ReadDir("testdata")
	require.NoError(t, err)
	for _, entry := range entries {
		if !entry.IsDir() && filepath.Ext(entry.Name()) != ".py" {
			t.Run(entry.Name(), func(t *testing.T) { test(t, sample(t, entry.Name())) })
		}
	}
}

// check opens data and uses all of it.
func check(data []byte) error {
	f, err := foreign.Parse(data)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Verify(); err != nil {
		return err
	}
	_, err = f.Root().Any()
	return err
}

func TestEveryCutIsRefused(t *testing.T) {
	samples(t, func(t *testing.T, data []byte) {
		require.NoError(t, check(data))
		var accepted []int
		for n := range data {
			if check(data[:n:n]) == nil {
				accepted = append(accepted, n)
			}
		}
		if strings.HasSuffix(t.Name(), ".arrows") { // a stream may end after any message
			assert.LessOrEqual(t, len(accepted), 2)
		} else {
			assert.Empty(t, accepted)
		}
	})
}

func TestNoChangedByteCausesAPanic(t *testing.T) {
	samples(t, func(t *testing.T, data []byte) {
		refused := 0
		for i := range data {
			for _, flip := range []byte{1, 0xc0} {
				if data[i] ^= flip; check(data) != nil {
					refused++
				}
				data[i] ^= flip
			}
		}
		assert.Positive(t, refused)
	})
}

func TestVerifyChecksStoredMembers(t *testing.T) {
	for _, name := range []string{"stored.npz", "checkpoint.pt"} {
		data := sample(t, name)
		f := parse(t, data)
		w, _ := as[*tensor.Tensor](t, f.Root().Get("w")).Memory()
		w[0]++
		assert.ErrorIs(t, f.Verify(), format.ErrCorrupt)
	}
}

func TestAFileTruncatedWhileOpen(t *testing.T) {
	RequireFaults(t)
	path := filepath.Join(t.TempDir(), "x.npz")
	require.NoError(t, foreign.WriteFile(path, decode.ValueOf(make([]float32, 1<<18))))
	f := open(t, path)
	require.NoError(t, os.Truncate(path, 0))
	assert.ErrorIs(t, f.Verify(), mem.ErrFault)
	for _, extension := range foreign.Extensions() {
		assert.Error(t, foreign.WriteFile(path+extension, f.Root()), extension)
	}
}

func TestLookalikes(t *testing.T) {
	for data, want := range map[string]string{
		"": "empty",
		"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a": "git lfs pull",
		"PAR1\x15\x04":                       "Parquet",
		"\x89HDF\r\n\x1a\n":                  "HDF5",
		"GGUF\x03\x00":                       "GGUF",
		"\n<!DOCTYPE html>":                  "HTML",
		`{"error": "not found"}`:             "JSON",
		"Name,Age\nAda,36\n":                 `text that starts with "Name`,
		"Entry not found":                    "Entry not found",
		"\x00\x00\x00\x00":                   "zeros",
		"\x07\x01\x02":                       "07 01 02",
		strings.Repeat("c", 257) + "ustar":   "tar archive",
		string(zipOf(t, "a", "1", "b", "2")): `zip archive of other files, such as "a"`,
		string(zipOf(t, "a.csv", "x,y")):     `"a.csv".*text`,
		string(gzipOf(t, []byte("PAR1"))):    "inside gzip.*Parquet",
		string(gzipOf(t, gzipOf(t, nil))):    "twice",
	} {
		_, err := foreign.Parse([]byte(data))
		require.ErrorIs(t, err, foreign.ErrUnknownFormat, want)
		assert.Regexp(t, want, err.Error())
	}
	_, err := foreign.Open("testdata/generate.py")
	assert.ErrorContains(t, err, "generate.py: not a supported format")
	_, err = foreign.Open("testdata/none")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestCorpusOpensOrNamesTheCause(t *testing.T) {
	corpus := os.Getenv("OFFBAND_CORPUS")
	if corpus == "" {
		t.Skip("OFFBAND_CORPUS is not set")
	}
	opened := 0
	require.NoError(t, filepath.WalkDir(corpus, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || slices.Contains([]string{".txt", ".md", ".tsv"}, filepath.Ext(path)) {
			return err
		}
		f, err := foreign.Open(path)
		if err != nil {
			assert.Regexp(t, `joblib before 0\.10|json\.gz.*JSON`, err.Error())
			return nil
		}
		opened++
		assert.NoError(t, f.Verify(), path)
		return f.Close()
	}))
	assert.Positive(t, opened)
}
