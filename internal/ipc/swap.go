package ipc

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/offband-format/offband/internal/mem"
)

// swapped returns buffer i of an array in the other byte order. b is unchanged.
func swapped(b []byte, dt arrow.DataType, i int) []byte {
	l, width := layoutOf(dt)
	switch {
	case l == denseUnion && i == 2, dt.ID() == arrow.INTERVAL_DAY_TIME:
		width = 4
	case width <= 1, dt.ID() == arrow.FIXED_SIZE_BINARY, i > 1 && l != listView:
		return b
	}
	b = clone(b)
	switch {
	case l == views:
		for view := b; len(view) >= viewSize; view = view[viewSize:] {
			if mem.Swap(view[:4], 4); binary.NativeEndian.Uint32(view) > maxInline {
				mem.Swap(view[8:16], 4)
			}
		}
	case dt.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		for item := b; len(item) >= width; item = item[width:] {
			mem.Swap(item[:8], 4)
			mem.Swap(item[8:16], 8)
		}
	default:
		mem.Swap(b, width)
	}
	return b
}
