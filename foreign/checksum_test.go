package foreign_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

func TestEveryCopyOfADamagedMemberFails(t *testing.T) {
	for _, name := range []string{"stored.npz", "checkpoint.pt"} {
		data := sample(t, name)
		w, _ := as[*tensor.Tensor](t, parse(t, data).Root().Get("w")).Memory()
		data[mem.Address(w)-mem.Address(data)+5] ^= 1
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, data, 0o600))

		for _, f := range []*foreign.File{parse(t, data), open(t, path)} {
			v := f.Root().Get("w")
			assert.ErrorContains(t, v.Unmarshal(new([][]float32)), "checksum")
			_, err := tensor.Values[float64](as[*tensor.Tensor](t, v))
			assert.ErrorIs(t, err, format.ErrCorrupt)
			_, err = offband.Marshal(v)
			assert.ErrorIs(t, err, format.ErrCorrupt)
			for _, extension := range []string{".ofb", ".pkl", ".npy", ".npz", ".safetensors"} {
				assert.ErrorIs(t, foreign.WriteFile(path+extension, v), format.ErrCorrupt, extension)
				assert.NoFileExists(t, path+extension)
			}
		}
	}
}

func TestNoFlippedBitGivesAnotherValue(t *testing.T) {
	for _, name := range []string{"stored.npz", "deflated.npz", "checkpoint.pt"} {
		data := sample(t, name)
		want := as[[][]float32](t, parse(t, data).Root().Get("w"))
		for i := range data {
			data[i] ^= 1 << (i % 8)
			if f, err := foreign.Parse(data); err == nil {
				var got [][]float32
				if f.Root().Get("w").Unmarshal(&got) == nil {
					require.Equal(t, want, got, "%s, byte %d", name, i)
				}
				require.NoError(t, f.Close())
			}
			data[i] ^= 1 << (i % 8)
		}
	}
}

func TestAWriteToAViewIsNotDamage(t *testing.T) {
	for _, n := range []int{4, 100_000} { // which is mapped
		path := filepath.Join(t.TempDir(), "x.npz")
		require.NoError(t, foreign.WriteFile(path, decode.ValueOf(map[string]any{"w": make([]int32, n)})))
		v := open(t, path).Root().Get("w")
		view, err := tensor.View[int32](as[*tensor.Tensor](t, v))
		require.NoError(t, err)
		view[1] = 7
		assert.Equal(t, int32(7), as[[]int32](t, v)[1])
	}
}

func TestAMemberIsDecompressedOnlyWhenItIsRead(t *testing.T) {
	ones := bytes.Repeat([]byte{1}, 200_000)
	member := npyOf("'|u1'", "(200000,)", string(ones))
	data := zipOf(t, "a.npy", member, "b.npy", member, "c.npy", member, "d.npy", member, "e.npy", member)
	const crcInEntry = 16
	data[bytes.LastIndex(data, []byte("PK\x01\x02"))+crcInEntry] ^= 1

	f := parse(t, data)
	for _, name := range []string{"a", "b", "c"} {
		view, err := tensor.View[byte](as[*tensor.Tensor](t, f.Root().Get(name)))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(ones, view))
	}
	memory, _ := as[*tensor.Tensor](t, f.Root().Get("d")).Memory()
	assert.True(t, bytes.Equal(ones, memory))
	damaged := as[*tensor.Tensor](t, f.Root().Get("e"))
	assert.Equal(t, []int{200_000}, damaged.Shape())
	_, err := tensor.View[byte](damaged)
	assert.ErrorContains(t, err, `"e.npy"`)
	assert.ErrorIs(t, f.Verify(), format.ErrCorrupt)

	f = parse(t, data)
	unread := as[*tensor.Tensor](t, f.Root().Get("a"))
	require.NoError(t, f.Close())
	_, err = tensor.Values[byte](unread)
	assert.ErrorIs(t, err, tensor.ErrClosed)
}
