package inflate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

const xzFrame = 12 // the size of a stream's header, and of its footer

var errXZIndex = errors.New("the index is damaged")

// xzSize adds up the sizes in the indexes of an xz file, from its end. That
// refuses a bomb without the slow decompression, and a file cut between two
// blocks, which package xz would take for a whole one.
func xzSize(data []byte) (total int64, err error) {
	for len(data) > 0 {
		if rest, padded := bytes.CutSuffix(data, []byte{0, 0, 0, 0}); padded {
			data = rest
			continue
		}
		if len(data) < 2*xzFrame || !bytes.HasSuffix(data, []byte("YZ")) {
			return 0, io.ErrUnexpectedEOF
		}
		end := len(data) - xzFrame
		start := int64(end) - 4*(int64(binary.LittleEndian.Uint32(data[end+4:]))+1)
		if start < xzFrame {
			return 0, errXZIndex
		}
		index := bytes.NewReader(data[start+1 : end])
		blocks, err := binary.ReadUvarint(index)
		for ; blocks > 0 && err == nil; blocks-- {
			packed, _ := binary.ReadUvarint(index)
			var size uint64
			if size, err = binary.ReadUvarint(index); packed > uint64(start) || size > uint64(math.MaxInt64-total) {
				return 0, errXZIndex
			}
			start, total = max(0, start-(int64(packed)+3)&^3), total+int64(size)
		}
		if err != nil || start < xzFrame {
			return 0, errXZIndex
		}
		data = data[:start-xzFrame]
	}
	return total, nil
}
