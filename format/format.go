// Package format reads the header of a blob, for programs that split streams
// themselves. Its errors and limits are those of the root package.
package format

import "github.com/offband-format/offband/internal/format"

// HeaderSize is how many bytes [ParseHeader] needs.
const HeaderSize = format.HeaderSize

// A Header is the start of a blob. Size is the length of the whole blob, and
// Buffers how many buffers it has.
type Header = format.Header

// ParseHeader reads and checks the header at the start of b.
func ParseHeader(b []byte) (Header, error) { return format.ParseHeader(b) }

// Limits is [github.com/offband-format/offband.Limits].
type Limits = format.Limits

// These are the root package's errors of the same names.
var (
	ErrNotBlob   = format.ErrNotBlob
	ErrTruncated = format.ErrTruncated
	ErrVersion   = format.ErrVersion
	ErrCorrupt   = format.ErrCorrupt
	ErrLimit     = format.ErrLimit
)
