package mem

import "encoding/binary"

// CopyShort copies s to dst as words that may overlap, which for a few bytes is
// quicker than copy. It reports whether s is ASCII.
func CopyShort(to []byte, s string) bool {
	var all uint64
	switch dst, src, n := RowsOf(to[:len(s)]).First, StringData(s), uintptr(len(s)); {
	case n >= 8:
		for i := uintptr(0); i < n-8; i += 8 {
			all |= Copy8(dst.Add(i), src.Add(i))
		}
		all |= Copy8(dst.Add(n-8), src.Add(n-8))
	case n >= 4:
		all = uint64(Copy4(dst, src) | Copy4(dst.Add(n-4), src.Add(n-4)))
	case n > 0:
		all = uint64(Copy1(dst, src) | Copy1(dst.Add(n/2), src.Add(n/2)) | Copy1(dst.Add(n-1), src.Add(n-1)))
	}
	return all&0x8080808080808080 == 0
}

// Copy8 copies eight bytes, and returns them.
func Copy8(dst, src Ptr) uint64 {
	word := binary.NativeEndian.Uint64(As[[8]byte](src)[:])
	binary.NativeEndian.PutUint64(As[[8]byte](dst)[:], word)
	return word
}

// Copy4 copies four bytes, and returns them.
func Copy4(dst, src Ptr) uint32 {
	word := binary.NativeEndian.Uint32(As[[4]byte](src)[:])
	binary.NativeEndian.PutUint32(As[[4]byte](dst)[:], word)
	return word
}

// Copy1 copies one byte, and returns it.
func Copy1(dst, src Ptr) byte {
	b := *As[byte](src)
	*As[byte](dst) = b
	return b
}
