//go:build unix

package testkit

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func reportsAddress(t testing.TB) (ok bool) {
	empty, err := os.Create(filepath.Join(t.TempDir(), "empty"))
	require.NoError(t, err)
	defer empty.Close()
	page, err := unix.Mmap(int(empty.Fd()), 0, 1, unix.PROT_READ, unix.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() {
		_, ok = recover().(interface{ Addr() uintptr })
		require.NoError(t, unix.Munmap(page))
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	_ = bytes.Clone(page)
	return false
}
