package format

import (
	"maps"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

// NotesMinor is the minor version of a blob that has notes.
const NotesMinor = 1

// Notes are texts about a blob's value that are no part of it. They fill its last buffer.
type Notes map[string]string

// Bytes returns the buffer for n.
func (n Notes) Bytes() []byte {
	b := msgp.AppendMapHeader(nil, uint32(len(n)))
	for _, key := range slices.Sorted(maps.Keys(n)) {
		b = msgp.AppendString(msgp.AppendString(b, key), n[key])
	}
	return b
}

// ParseNotes returns nil for a buffer that is not notes. The blob means the same without them.
func ParseNotes(b []byte) Notes {
	notes := Notes{}
	count, b, err := msgp.ReadMapHeaderBytes(b)
	for ; err == nil && count > 0; count-- {
		var key string
		key, b, err = msgp.ReadStringBytes(b)
		if err == nil {
			notes[key], b, err = msgp.ReadStringBytes(b)
		}
	}
	if err != nil || len(b) > 0 {
		return nil
	}
	return notes
}
