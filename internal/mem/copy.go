package mem

import (
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	alignment = 64
	// Memory bandwidth runs out long before the cores of a large machine do.
	maxThreads = 8
)

// Share is what one thread copies at a time. It takes longer than waking a thread
// does, and from this size Go's copy bypasses the cache. Threads take shares as
// they come, so that a slow core holds up no other.
const Share = 1 << 20

// Aligned returns n zero bytes that start on a multiple of 64.
func Aligned(n int) []byte {
	b := make([]byte, n)
	if Address(b)%alignment == 0 {
		return b
	}
	return align(make([]byte, n+alignment), n)
}

func align(b []byte, n int) []byte {
	skip := int(-Address(b) % alignment)
	return b[skip : skip+n : skip+n]
}

// Threads returns how many goroutines are worth using to move size bytes.
func Threads(size int64) int {
	if size < 2*Share {
		return 1
	}
	return int(min(size/Share, maxThreads, int64(runtime.GOMAXPROCS(0))))
}

// Parallel runs job(0) to job(n-1) on that many threads, each under [Guard],
// and returns their errors.
func Parallel(n, threads int, job func(i int) error) error {
	var next atomic.Int64
	work := func() error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := job(i); err != nil {
				next.Store(int64(n))
				return err
			}
		}
		return nil
	}
	errs := make([]error, max(1, min(n, threads)))
	var wg sync.WaitGroup
	for i := 1; i < len(errs); i++ {
		wg.Go(func() { errs[i] = Guard(nil, work) })
	}
	errs[0] = Guard(nil, work)
	wg.Wait()
	return errors.Join(slices.Compact(errs)...)
}

// Copy copies all of src to the start of dst, on several threads if it is
// large. The two must not overlap. A fault in either is an error.
func Copy(dst, src []byte) error {
	threads := Threads(int64(len(src)))
	if threads == 1 {
		return Guard(nil, func() error { copy(dst[:len(src)], src); return nil })
	}
	return Parallel((len(src)+Share-1)/Share, threads, func(i int) error {
		part := src[i*Share:]
		copy(dst[i*Share:len(src)], part[:min(Share, len(part))])
		return nil
	})
}

// Clone returns a copy of src that is aligned for any number whose size divides
// its length. It must run under [Guard].
func Clone(src []byte) ([]byte, error) {
	if len(src) < Share {
		return append([]byte(nil), src...), nil
	}
	dst := Uninitialized(len(src))
	return dst, Copy(dst, src)
}

// Swap reverses the bytes of each size-byte number in b.
func Swap(b []byte, size int) {
	le, be := binary.LittleEndian, binary.BigEndian
	switch size {
	case 2:
		for ; len(b) >= 2; b = b[2:] {
			le.PutUint16(b, be.Uint16(b))
		}
	case 4:
		for ; len(b) >= 4; b = b[4:] {
			le.PutUint32(b, be.Uint32(b))
		}
	case 8:
		for ; len(b) >= 8; b = b[8:] {
			le.PutUint64(b, be.Uint64(b))
		}
	default:
		for ; size > 1 && len(b) >= size; b = b[size:] {
			slices.Reverse(b[:size])
		}
	}
}
