package mem

import (
	"errors"
	"runtime/debug"
)

var (
	// ErrClosed is returned for memory that its owner has given back.
	ErrClosed = errors.New("the file or object was closed")
	// ErrFault is returned when mapped memory vanishes during a read.
	ErrFault = errors.New("mapped memory is gone: the file was truncated or closed while in use")
)

// An Owner says whether some memory may still be read.
type Owner interface {
	// Err returns nil while the memory is valid.
	Err() error
}

// Guard runs read unless owner, which may be nil, is closed. A memory fault on
// this goroutine becomes an error instead of ending the process.
func Guard(owner Owner, read func() error) (err error) {
	if owner != nil {
		if err := owner.Err(); err != nil {
			return err
		}
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			if err = ErrFault; owner != nil && owner.Err() != nil {
				err = owner.Err()
			}
		default:
			panic(r)
		}
	}()
	return read()
}
