package torch

import (
	"github.com/offband-format/offband/foreign/internal/source"
	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// A storage is this name over a 1-D tensor.
const storageName = "torch.storage"

var storageTypes = map[string]tensor.DType{
	"FloatStorage": tensor.Float32, "DoubleStorage": tensor.Float64, "HalfStorage": tensor.Float16,
	"BFloat16Storage": tensor.BFloat16, "ComplexFloatStorage": tensor.Complex64, "ComplexDoubleStorage": tensor.Complex128,
	"LongStorage": tensor.Int64, "IntStorage": tensor.Int32, "ShortStorage": tensor.Int16, "CharStorage": tensor.Int8,
	"ByteStorage": tensor.Uint8, "BoolStorage": tensor.Bool, "UntypedStorage": tensor.Uint8,
	"QInt8Storage": tensor.Int8, "QUInt8Storage": tensor.Uint8, "QInt32Storage": tensor.Int32,
}

// packedStorages hold several values in a byte, so that a tensor's shape does not count their bytes.
var packedStorages = map[string]string{"QUInt4x2Storage": "quint4x2", "QUInt2x4Storage": "quint2x4"}

// A storageID is the persistent id ("storage", class, key, device, count[, view]).
type storageID struct {
	key   string
	dtype tensor.DType
	count int
	// packed is the dtype of a storage that is read as bytes, as no tensor can have it.
	packed string
	// The view is the whole storage, except in files from torch 0.3 and before.
	viewStart, viewCount int
}

// persistent returns a function for persistent ids that passes those of storages to load.
func persistent(load func(storageID) (any, error)) func(*vm.Machine, any) (any, error) {
	return func(m *vm.Machine, x any) (any, error) {
		parts, _ := x.(value.Tuple)
		if len(parts) > 1 && parts[0] == "module" { // a class with its source code
			return parts[1], nil
		}
		if len(parts) < 5 || parts[0] != "storage" {
			return nil, format.Corrupt("a persistent id is not that of a storage")
		}
		id, err := parseID(parts)
		if err != nil {
			return nil, err
		}
		m.Spend(tensorCost + int64(len(id.key)))
		return load(id)
	}
}

func parseID(parts value.Tuple) (id storageID, err error) {
	class, _ := parts[1].(*vm.Global)
	var known, keyed, counted bool
	if class.In("torch") {
		id.dtype, known = storageTypes[class.Name]
		if id.packed = packedStorages[class.Name]; id.packed != "" {
			id.dtype, known = tensor.Uint8, true
		}
	}
	if !known {
		return id, fault.Unsupported("storage class %.80q is not supported", class)
	}
	id.key, keyed = parts[2].(string)
	id.count, counted = source.Size(parts[4])
	id.viewCount = id.count
	viewed := true
	if len(parts) > 5 && parts[5] != nil {
		view, _ := parts[5].(value.Tuple)
		var span []int
		if span, viewed = source.Sizes(view[min(1, len(view)):]); len(span) == 2 {
			id.viewStart, id.viewCount = span[0], span[1]
		}
		viewed = viewed && len(span) == 2 && id.viewCount <= id.count-id.viewStart
	}
	if !keyed || !counted || !viewed {
		return id, format.Corrupt("a storage's id lacks a key or a size")
	}
	return id, nil
}

func (r *Reader) storage(id storageID, data []byte, owner tensor.Owner) (any, error) {
	if id.count > len(data)/id.dtype.Size() {
		return nil, format.Corrupt("storage %.80q declares %d elements of %s, and has %d bytes", id.key, id.count, id.dtype.Name(), len(data))
	}
	t, _, err := r.source.Tensor(data[id.viewStart*id.dtype.Size():], id.dtype, []int{id.viewCount}, tensor.C)
	if err != nil {
		return nil, err
	}
	t.SetOwner(owner)
	if id.packed != "" {
		return value.Named{Name: storageName + "." + id.packed, Value: t}, nil
	}
	if r.bigEndian && id.dtype.Size() > 1 {
		t, err = r.swapped(t)
	}
	return value.Named{Name: storageName, Value: t}, err
}
