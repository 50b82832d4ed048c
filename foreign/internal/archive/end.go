package archive

import (
	"bytes"
	"encoding/binary"
)

// The records that end a zip file, and the header that starts one.
const (
	endMagic, endSize         = "PK\x05\x06", 22
	locatorMagic, locatorSize = "PK\x06\x07", 20
	end64Magic, end64Size     = "PK\x06\x06", 56
	localSize                 = 30
)

var le = binary.LittleEndian

// endAt returns where the zip file that starts data ends, if its last record is at
// that offset, and else 0. The record of a zip file that starts elsewhere, inside
// a member or after the end, does not lie just behind the directory that it names.
func endAt(data []byte, at int) int {
	if at < 0 || len(data)-at < endSize {
		return 0
	}
	end := min(at+endSize+int(le.Uint16(data[at+20:])), len(data)) // after the comment
	size, start := uint64(le.Uint32(data[at+12:])), uint64(le.Uint32(data[at+16:]))
	if long := at - locatorSize - end64Size; long >= 0 &&
		bytes.HasPrefix(data[long:], []byte(end64Magic)) && bytes.HasPrefix(data[at-locatorSize:], []byte(locatorMagic)) {
		size, start, at = le.Uint64(data[long+40:]), le.Uint64(data[long+48:]), long
	}
	if start+size != uint64(at) {
		return 0
	}
	return end
}

// endsHere reports whether data ends with the last record of a zip file.
func endsHere(data []byte) bool {
	from := max(0, len(data)-endSize-1<<16)
	at := bytes.LastIndex(data[from:], []byte(endMagic))
	return at >= 0 && endAt(data, from+at) == len(data)
}

// firstEnd returns where the zip file that starts data ends, or len(data).
func firstEnd(data []byte) int {
	for at := 0; ; at++ {
		next := bytes.Index(data[at:], []byte(endMagic))
		if next < 0 {
			return len(data)
		}
		at += next
		if end := endAt(data, at); end > 0 {
			return end
		}
	}
}

// firstData returns where the data of the member that starts the file lies.
func firstData(data []byte) int64 {
	if len(data) < localSize {
		return 0
	}
	return localSize + int64(le.Uint16(data[26:])) + int64(le.Uint16(data[28:]))
}
