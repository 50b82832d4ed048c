//go:build linux || darwin

package sys

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// overlay maps a range of f, for reading and writing, in the place of pages.
func overlay(pages []byte, f *os.File, offset int64, shared bool) error {
	flags := unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_NORESERVE
	if shared {
		flags = unix.MAP_FIXED | unix.MAP_SHARED
	}
	_, err := unix.MmapPtr(int(f.Fd()), offset, unsafe.Pointer(&pages[0]), uintptr(len(pages)), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err == nil && shared {
		omitFromCore(pages)
	}
	return err
}
