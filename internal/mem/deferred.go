package mem

import "io"

// Deferred is a value that package encode stores as a 1-D tensor of bytes, which Write
// produces straight into the blob. Write must give exactly Size bytes, each
// time that it is called.
type Deferred struct {
	Size  int64
	Write func(io.Writer) error
	// Into, if not nil, stands in for Write where the blob is in memory. It must
	// fill dst, which has Size bytes, and may do so on several goroutines.
	Into func(dst []byte) error
}
