package offband

import (
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/value"
)

// Whatever a reader refuses matches one of these with [errors.Is], in packages
// decode, pickle5, foreign, table and tensor alike. Sound data that cannot be
// read here, such as an encrypted zip file, matches [errors.ErrUnsupported]. An
// error from the file system or from an io.Reader is passed on.
var (
	// ErrNotBlob means that the input is some other kind of data.
	ErrNotBlob = format.ErrNotBlob
	// ErrTruncated means that the input ends too soon.
	ErrTruncated = format.ErrTruncated
	// ErrVersion means that the input needs a later release.
	ErrVersion = format.ErrVersion
	// ErrCorrupt means that the input breaks a rule of its format, or fails a checksum.
	ErrCorrupt = format.ErrCorrupt
	// ErrLimit means that the input is past one of the [Limits].
	ErrLimit = format.ErrLimit
	// ErrNotFound means that a look-up found no such key or index.
	ErrNotFound = decode.ErrNotFound
	// ErrMismatch means that a value does not fit the type or shape that was asked
	// for, or that the type's own method refused it.
	ErrMismatch = fault.ErrMismatch
	// ErrClosed means that the file or object which held the value has been closed.
	ErrClosed = mem.ErrClosed
	// ErrFault means that a mapped file was cut short while it was being read.
	ErrFault = mem.ErrFault
)

// A PathError says which value could not be read or written. Its Path holds the
// file's own keys and indices, and its Err is the cause.
type PathError = value.PathError
