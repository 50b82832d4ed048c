//go:build !linux

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

func createUnnamed(string, fs.FileMode) *os.File { return nil }

func link(*os.File, string) error { return errors.ErrUnsupported }

func keepOwner(*os.File, fs.FileInfo) {}

func allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }
