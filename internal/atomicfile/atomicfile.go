// Package atomicfile replaces a file so that a reader, or whoever comes after a
// crash, finds either the old contents or all of the new.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Write calls fill with a new file, which takes the place of path if fill
// succeeds.
func Write(path string, fill func(*os.File) error) error {
	f, err := Create(path)
	if err != nil {
		return err
	}
	defer f.Abort()
	if err := fill(f.File); err != nil {
		return err
	}
	return f.Commit()
}

// A File is the next contents of a path.
type File struct {
	*os.File
	path string
	// temp is the file's name until it is committed. On Linux it has none while
	// it is written, so that a killed writer leaves nothing behind.
	temp string
	// direct is set for a device or pipe, which is written and not replaced.
	direct bool
}

// Create starts the next contents of path. A symbolic link is followed, and an
// existing file's permissions are kept.
func Create(path string) (*File, error) {
	old, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if old != nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &File{File: file, direct: true}, err
	}
	if old != nil && old.Mode().Perm()&0o200 == 0 { // a rename would not ask
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		_ = file.Close()
	}
	f := new(File)
	if f.path, err = resolve(path); err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	if f.File = createUnnamed(f.path, mode); f.File == nil {
		f.temp = f.tempName()
		if f.File, err = os.OpenFile(f.temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
		}
	}
	if old != nil {
		keepOwner(f.File, old)
		if err := f.Chmod(mode); err != nil {
			f.Abort()
			return nil, err
		}
	}
	return f, nil
}

// resolve returns the absolute path that writing to path would reach, even
// through a link to a file that does not exist yet.
func resolve(path string) (string, error) {
	for {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", &fs.PathError{Op: "create", Path: path, Err: err}
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return filepath.Abs(path)
		}
		if path = target; !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target
		}
	}
}

func (f *File) tempName() string {
	return filepath.Join(filepath.Dir(f.path), ".offband-"+rand.Text()+".tmp")
}

// Extend adds zeros from the end of the file, at offset from, up to offset to.
// Their room on the disk is taken now, so that a mapping of them cannot fault
// for want of it.
func (f *File) Extend(from, to int64) error {
	if from == to {
		return nil
	}
	err := allocate(f.File, from, to-from)
	if errors.Is(err, errors.ErrUnsupported) {
		zeros := make([]byte, min(to-from, 1<<20))
		for err = nil; err == nil && from < to; from += int64(len(zeros)) {
			_, err = f.WriteAt(zeros[:min(to-from, int64(len(zeros)))], from)
		}
	}
	if err == nil {
		_, err = f.Seek(to, io.SeekStart)
	}
	return err
}

// Commit makes the contents durable, puts them in place and closes the file.
func (f *File) Commit() error {
	if f.direct {
		return f.Close()
	}
	defer f.Abort()
	if err := f.Sync(); err != nil {
		return err
	}
	if f.temp == "" {
		f.temp = f.tempName()
		if err := link(f.File, f.temp); err != nil {
			return err
		}
	}
	if err := f.Close(); err != nil {
		return err
	}
	if err := os.Rename(f.temp, f.path); err != nil {
		return err
	}
	f.temp = ""
	if runtime.GOOS == "windows" { // it cannot sync a directory
		return nil
	}
	dir, err := os.Open(filepath.Dir(f.path))
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	// A folder may be writable and not readable, and some file systems cannot sync one.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// Abort drops the contents, unless they were committed.
func (f *File) Abort() {
	_ = f.Close()
	if f.temp != "" {
		_ = os.Remove(f.temp)
	}
}
