// Package ipc reads and writes Arrow IPC in place.
//
// Schemas and arrays are arrow-go's. The batches are framed here, because
// arrow-go's reader allocates whatever size its input declares and swaps bytes
// in the caller's memory, and its writer copies a slice's neighbours along with
// it and takes float dictionaries that are merely close for equal.
package ipc

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// maxDepth is how deep Arrow's own libraries let types nest.
const maxDepth = 64

// A layout is one of the ways in which Arrow arranges an array's buffers.
type layout uint8

const (
	null layout = iota
	bits
	fixed
	text // strings and binary
	views
	list
	listView
	fixedList
	record
	sparseUnion
	denseUnion
	runs
)

// bufferCounts is how many buffers arrow-go gives each layout, views' data aside.
// The first is always the place of the validity bitmap.
var bufferCounts = [...]int{
	null: 1, bits: 2, fixed: 2, text: 3, views: 2, list: 2, listView: 3,
	fixedList: 1, record: 1, sparseUnion: 2, denseUnion: 3, runs: 1,
}

func (l layout) hasValidity() bool { return l != null && l < sparseUnion }

// storage returns dt without the extension types that wrap it.
func storage(dt arrow.DataType) arrow.DataType {
	for dt.ID() == arrow.EXTENSION {
		dt = dt.(arrow.ExtensionType).StorageType()
	}
	return dt
}

// layoutOf returns the layout of a storage type, and the bytes in each of its
// values or offsets. For a fixed-size list, width is the number of items.
func layoutOf(dt arrow.DataType) (l layout, width int) {
	switch dt.ID() {
	case arrow.NULL:
		return null, 0
	case arrow.BOOL:
		return bits, 0
	case arrow.STRING, arrow.BINARY:
		return text, 4
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return text, 8
	case arrow.STRING_VIEW, arrow.BINARY_VIEW:
		return views, viewSize
	case arrow.LIST, arrow.MAP:
		return list, 4
	case arrow.LARGE_LIST:
		return list, 8
	case arrow.LIST_VIEW:
		return listView, 4
	case arrow.LARGE_LIST_VIEW:
		return listView, 8
	case arrow.FIXED_SIZE_LIST:
		return fixedList, int(dt.(*arrow.FixedSizeListType).Len())
	case arrow.STRUCT:
		return record, 0
	case arrow.SPARSE_UNION:
		return sparseUnion, 1
	case arrow.DENSE_UNION:
		return denseUnion, 1
	case arrow.RUN_END_ENCODED:
		return runs, 0
	case arrow.FIXED_SIZE_BINARY:
		return fixed, dt.(*arrow.FixedSizeBinaryType).ByteWidth
	default:
		return fixed, dt.(arrow.FixedWidthDataType).BitWidth() / 8
	}
}

// fieldsOf returns the children of a storage type.
func fieldsOf(dt arrow.DataType) []arrow.Field {
	if nested, ok := dt.(arrow.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

// A view is four int32s: a length, then either the bytes themselves, or a
// prefix, a buffer and an offset.
const (
	viewSize  = 16
	maxInline = 12
)

// bytesOf returns buffer i of data, or nil if it has none.
func bytesOf(data arrow.ArrayData, i int) []byte {
	if buffers := data.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

// validity returns the test for whether a row of data is not null.
func validity(data arrow.ArrayData) func(row int) bool {
	bitmap, offset := bytesOf(data, 0), data.Offset()
	if len(bitmap) == 0 || data.NullN() == 0 {
		return func(int) bool { return true }
	}
	return func(row int) bool { return bitutil.BitIsSet(bitmap, offset+row) }
}

// integers returns a reader of the rows of an integer array, or of a
// dictionary's indices. A uint64 above the range of int64 comes out negative.
func integers(data arrow.ArrayData) func(row int) int64 {
	dt := storage(data.DataType())
	if dictionary, ok := dt.(*arrow.DictionaryType); ok {
		dt = dictionary.IndexType
	}
	switch dt.ID() {
	case arrow.INT8:
		return integersAs[int8](data)
	case arrow.UINT8:
		return integersAs[uint8](data)
	case arrow.INT16:
		return integersAs[int16](data)
	case arrow.UINT16:
		return integersAs[uint16](data)
	case arrow.INT32:
		return integersAs[int32](data)
	case arrow.UINT32:
		return integersAs[uint32](data)
	default:
		return integersAs[int64](data)
	}
}

func integersAs[T arrow.IntType | arrow.UintType](data arrow.ArrayData) func(int) int64 {
	xs, offset := arrow.GetData[T](bytesOf(data, 1)), data.Offset()
	return func(row int) int64 { return int64(xs[offset+row]) }
}
