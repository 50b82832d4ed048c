//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
)

func ownStream(string, fs.FileInfo) *os.File { return nil }

func copyAccess(*os.File, string, fs.FileInfo) (same bool, err error) { return true, nil }
