// Package disk keeps the store's files: spilled objects, which end with the
// server, and durable ones, which do not.
package disk

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/offband-format/offband/store/internal/sys"
)

const spillPrefix = "offband-spill-"

// Only a name that no person would choose may be swept away.
var spillName = regexp.MustCompile("^" + spillPrefix + "[A-Z2-7]{26,}$")

// A Key says which file holds an object. Only its number goes into the path.
type Key struct {
	ID      uint64
	Size    int64
	Durable bool
}

// Disk is safe for concurrent use.
type Disk struct {
	base    string
	limit   int64
	used    atomic.Int64
	durable *os.File // the locked directory, or nil
	order   atomic.Uint64
	swept   sync.WaitGroup

	mu      sync.Mutex
	spill   string // made when first needed
	lock    *os.File
	dismiss func()
}

// Open returns the files under dir, and the durable objects among them, oldest
// first. With no dir there are none, and objects spill to the temporary
// directory. A limit of 0 is no limit.
func Open(dir string, limit int64) (*Disk, []Record, error) {
	base, err := filepath.Abs(cmp.Or(dir, os.TempDir()))
	if err != nil {
		return nil, nil, err
	}
	d := &Disk{base: base, limit: cmp.Or(limit, 1<<62)}
	var records []Record
	if dir != "" {
		if records, err = d.recover(); err != nil {
			d.Close()
			return nil, nil, err
		}
	}
	d.swept.Go(d.sweep)
	return d, records, nil
}

// Used returns the size of all files.
func (d *Disk) Used() int64 { return d.used.Load() }

// sweep removes the spill directories that no running server has locked.
func (d *Disk) sweep() {
	entries, _ := os.ReadDir(d.base) // what is missed now is found by the next server
	for _, entry := range entries {
		if !entry.IsDir() || !spillName.MatchString(entry.Name()) {
			continue
		}
		if dir, err := lockDir(filepath.Join(d.base, entry.Name())); err == nil {
			os.RemoveAll(dir.Name())
			dir.Close()
		}
	}
}

func lockDir(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := dir.Stat()
	if err == nil && !sys.Mine(info) {
		err = fmt.Errorf("%s belongs to another user", path)
	}
	if err == nil {
		var locked bool
		if locked, err = sys.TryLock(dir); locked {
			return dir, nil
		}
	}
	dir.Close()
	return nil, cmp.Or(err, fmt.Errorf("another store is using %s", path))
}

func (d *Disk) spillDir() (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spill != "" {
		return d.spill, nil
	}
	// It gets the name that others sweep only once it is locked.
	fresh, err := os.MkdirTemp(d.base, "offband-")
	if err != nil {
		return "", err
	}
	path := filepath.Join(d.base, spillPrefix+rand.Text())
	lock, err := lockDir(fresh)
	if err == nil {
		err = os.Rename(fresh, path)
	}
	if err != nil {
		lock.Close()
		os.Remove(fresh)
		return "", err
	}
	d.spill, d.lock = path, lock
	d.dismiss, _ = sys.RemoveAtExit(path) // with no shell, the next server sweeps it
	return path, nil
}

func (d *Disk) path(k Key) (string, error) {
	if k.Durable {
		return d.durablePath(k.ID, dataSuffix), nil
	}
	dir, err := d.spillDir()
	return filepath.Join(dir, fileName(k.ID, dataSuffix)), err
}

func fileName(id uint64, suffix string) string { return fmt.Sprintf("%016x%s", id, suffix) }

// Create returns a new file of k's size, with its storage reserved.
func (d *Disk) Create(k Key) (*os.File, error) {
	return d.create(k, func(f *os.File) error {
		// A reservation that is bound to fail would first fill the disk.
		available, err := sys.Available(f)
		if err != nil || k.Size == 0 {
			return err
		}
		if k.Size > available {
			return fmt.Errorf("%s has %d bytes free: %w", d.base, available, syscall.ENOSPC)
		}
		return sys.Reserve(f, 0, k.Size)
	})
}

// Write makes k's file from data.
func (d *Disk) Write(k Key, data []byte) error {
	f, err := d.create(k, func(f *os.File) error { _, err := f.Write(data); return err })
	if err != nil {
		return err
	}
	if err = f.Close(); err != nil {
		d.Remove(k)
	}
	return err
}

func (d *Disk) create(k Key, fill func(*os.File) error) (*os.File, error) {
	path, err := d.path(k)
	if err != nil {
		return nil, err
	}
	if used := d.used.Add(k.Size); used > d.limit {
		d.used.Add(-k.Size)
		return nil, fmt.Errorf("files take %d of the %d bytes allowed: %w", used-k.Size, d.limit, syscall.ENOSPC)
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		err = fill(f)
	}
	if err != nil {
		f.Close()
		d.Remove(k)
		return nil, err
	}
	return f, nil
}

// Open opens k's file for reading. It checks the length, because reading a
// mapping past the end of its file is fatal.
func (d *Disk) Open(k Key) (*os.File, error) {
	path, err := d.path(k)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Size() != k.Size {
		err = fmt.Errorf("%s has %d bytes, and was written with %d", path, info.Size(), k.Size)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Remove removes k's file. One that resists goes with the spill directory, or
// at the next start.
func (d *Disk) Remove(k Key) {
	if path, err := d.path(k); err == nil {
		os.Remove(path)
	}
	d.used.Add(-k.Size)
}

// Close removes the spilled objects. No other call may be running.
func (d *Disk) Close() (err error) {
	d.swept.Wait()
	if d.spill != "" {
		err = errors.Join(os.RemoveAll(d.spill), d.lock.Close())
	}
	if d.dismiss != nil {
		d.dismiss()
	}
	if d.durable != nil {
		d.durable.Close()
	}
	return err
}
