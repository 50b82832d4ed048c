package mmap

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/internal/mem"
)

func write(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func open(t *testing.T, path string) *Mapping {
	m, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func touch(b []byte) error {
	return mem.Guard(nil, func() error { _ = bytes.Clone(b); return nil })
}

func TestAWriteStaysPrivate(t *testing.T) {
	path := write(t, []byte("hello"))
	m := open(t, path)
	m.Bytes()[0] = 'j'
	assert.Equal(t, "jello", string(m.Bytes()))
	assert.Equal(t, "hello", string(open(t, path).Bytes()))
}

func TestASharedWriteReachesTheFile(t *testing.T) {
	path := write(t, []byte("hello"))
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer f.Close()
	m, err := Shared(f, 1, 2)
	require.NoError(t, err)
	copy(m.Bytes(), "ul")
	require.NoError(t, m.Close())
	assert.Equal(t, "hullo", string(open(t, path).Bytes()))
}

func TestLoad(t *testing.T) {
	for _, size := range []int{0, 100, 100_000} {
		data := bytes.Repeat([]byte{7}, size)
		m, err := Load(write(t, data), func(_ *Mapping, file io.ReaderAt) error {
			assert.Equal(t, size > 100, file != nil)
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, data, m.Bytes())
		require.NoError(t, m.Close())
		assert.ErrorIs(t, m.Err(), mem.ErrClosed)
	}
}

func TestAnEmptyFile(t *testing.T) {
	assert.Empty(t, open(t, write(t, nil)).Bytes())
}

func TestWhatCannotBeMapped(t *testing.T) {
	_, err := Open(t.TempDir())
	assert.ErrorContains(t, err, "is a directory")
	_, err = Open(filepath.Join(t.TempDir(), "missing"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Anonymous(-1)
	assert.ErrorContains(t, err, "allocating -1 bytes")
}

func TestMapTakesAnyOffset(t *testing.T) {
	f, err := os.Open(write(t, append(make([]byte, 70_000), "needle"...)))
	require.NoError(t, err)
	_, err = Map(f, 70_000, 7)
	assert.ErrorContains(t, err, "outside the file's 70006")
	m, err := Map(f, 70_000, 6)
	require.NoError(t, err)
	defer m.Close()
	require.NoError(t, f.Close())
	assert.Equal(t, "needle", string(m.Bytes()))
}

func TestAnonymous(t *testing.T) {
	for _, n := range []int{0, 100_000} {
		m, err := Anonymous(n)
		require.NoError(t, err)
		assert.Equal(t, make([]byte, n), m.Bytes())
		clear(m.Bytes())
		assert.NoError(t, m.Close())
	}
}

func TestAStaleSliceFaultsRatherThanShowAnotherFile(t *testing.T) {
	first, second := write(t, []byte("first")), write(t, []byte("other"))
	for range 100 {
		m := open(t, first)
		require.NoError(t, m.Err())
		require.NoError(t, m.Close())
		open(t, second)
		require.ErrorIs(t, m.Err(), mem.ErrClosed)
		require.ErrorIs(t, touch(m.Bytes()), mem.ErrFault)
	}
}

func TestTheQuarantineIsBounded(t *testing.T) {
	path := write(t, []byte("x"))
	var wg sync.WaitGroup
	for range maxRegions + 100 {
		m := open(t, path)
		for range 2 {
			wg.Go(func() { assert.NoError(t, m.Close()) })
		}
	}
	wg.Wait()
	assert.Len(t, closed.regions, maxRegions)
	assert.EqualValues(t, maxRegions, closed.bytes)
}
