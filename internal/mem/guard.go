package mem

import (
	"runtime/debug"

	"github.com/offband-format/offband/internal/fault"
)

var (
	// ErrClosed is returned for memory that its owner has given back.
	ErrClosed = fault.Kind("the file or object was closed")
	// ErrFault is returned when mapped memory vanishes during a read.
	ErrFault = fault.Kind("mapped memory is gone: the file was truncated or closed while in use")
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
	was, returned := debug.SetPanicOnFault(true), false
	defer func() {
		if debug.SetPanicOnFault(was); !returned {
			err = faultError(recover(), owner)
		}
	}()
	err = read()
	returned = true
	return err
}

// faultError goes on with any panic that is not a memory fault.
func faultError(recovered any, owner Owner) error {
	if _, isFault := recovered.(interface{ Addr() uintptr }); !isFault && recovered != nil {
		panic(recovered)
	}
	if owner != nil && owner.Err() != nil {
		return owner.Err()
	}
	return ErrFault
}
