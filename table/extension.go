package table

import (
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// withoutField returns a column that is to leave its field behind. An extension
// type that arrow-go does not know is only in the field's metadata, so it moves
// into the column's type.
func withoutField(field arrow.Field, chunks []arrow.Array) *arrow.Chunked {
	name, ok := field.Metadata.GetValue(ipc.ExtensionTypeKeyName)
	if !ok || field.Type.ID() == arrow.EXTENSION {
		return arrow.NewChunked(field.Type, chunks)
	}
	dt := &inertType{ExtensionBase: arrow.ExtensionBase{Storage: field.Type}, name: name}
	dt.data, _ = field.Metadata.GetValue(ipc.ExtensionMetadataKeyName)
	wrapped := make([]arrow.Array, len(chunks))
	for i, chunk := range chunks {
		wrapped[i] = array.NewExtensionArrayWithStorage(dt, chunk)
	}
	return arrow.NewChunked(dt, wrapped)
}

// An inertType is an extension type that is only carried along.
type inertType struct {
	arrow.ExtensionBase
	name, data string
}

type inertArray struct{ array.ExtensionArrayBase }

func (*inertType) ArrayType() reflect.Type { return reflect.TypeFor[inertArray]() }
func (t *inertType) ExtensionName() string { return t.name }
func (t *inertType) Serialize() string     { return t.data }

func (t *inertType) Deserialize(storage arrow.DataType, data string) (arrow.ExtensionType, error) {
	return &inertType{arrow.ExtensionBase{Storage: storage}, t.name, data}, nil
}

func (t *inertType) ExtensionEquals(other arrow.ExtensionType) bool {
	return t.name == other.ExtensionName() && t.data == other.Serialize() && arrow.TypeEqual(t.Storage, other.StorageType())
}
