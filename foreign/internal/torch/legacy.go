package torch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/pickle5/vm"
)

const legacyVersion = int64(1001)

// IsLegacy reports whether data starts with a pickle of torch's magic number,
// in binary or in decimal.
func IsLegacy(data []byte) bool {
	for _, magic := range [...]string{"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", "L119547037146038801333356L\n."} {
		if at := bytes.Index(data[:min(len(data), 32)], []byte(magic)); at == 0 || at > 0 && data[0] == 0x80 {
			return true
		}
	}
	return false
}

// legacy is a file in the format before torch 1.6: pickles of the magic number,
// the version, the system, the object and the storages' keys; then each storage.
type legacy struct {
	object   []byte
	skimmed  any // the object, with a *storageID for each storage
	storages map[string][]byte
	rest     []byte
}

// ReadLegacy reads a checkpoint in that format.
func (r *Reader) ReadLegacy(data []byte) (any, error) {
	l, err := r.locate(data)
	if err != nil {
		return nil, err
	}
	r.source.Ignore(l.rest, "the last storage")
	x, _, err := r.source.Unpickle(l.object, persistent(func(id storageID) (any, error) {
		return r.storage(id, l.storages[id.key], r.source)
	}))
	return x, err
}

// loadFromBytes reads the storage of a tensor in a plain pickle, which is a
// whole legacy file.
func (r *Reader) loadFromBytes(m *vm.Machine, o *vm.Object) (any, error) {
	data, _ := m.Bytes(arg(o.Args, 0))
	if !IsLegacy(data) {
		return nil, errors.New("the bytes are not a torch file")
	}
	l, err := r.locate(data)
	if err != nil {
		return nil, err
	}
	id, ok := l.skimmed.(*storageID)
	if !ok {
		return nil, errors.New("the bytes do not hold a storage")
	}
	return r.storage(*id, l.storages[id.key], r.source)
}

// locate finds the storages. Only the object knows their item sizes, so it is
// skimmed here and read again afterwards.
func (r *Reader) locate(data []byte) (l legacy, err error) {
	itemSizes := map[string]int{}
	note := persistent(func(id storageID) (any, error) {
		if itemSizes[id.key] == 0 {
			itemSizes[id.key] = id.dtype.Size()
		}
		return &id, nil
	})
	var pickles [5]any
	for i := range pickles {
		if i == 3 {
			l.object = data
		}
		if pickles[i], data, err = r.source.Skim(data, note); err != nil {
			return l, err
		}
	}
	keys, ok := pickles[4].([]any)
	if pickles[1] != legacyVersion || !ok {
		return l, format.Corrupt("the torch file is not of version %d, or lacks its list of storages", legacyVersion)
	}
	l.skimmed, l.storages = pickles[3], make(map[string][]byte, len(itemSizes))
	for _, item := range keys {
		key, _ := item.(string)
		size := itemSizes[key]
		if delete(itemSizes, key); size == 0 {
			return l, format.Corrupt("storage %.80q is listed twice, or never used", key)
		}
		if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64((len(data)-8)/size) {
			return l, fmt.Errorf("%w: storage %.80q is cut short", format.ErrTruncated, key)
		}
		end := 8 + int(binary.LittleEndian.Uint64(data))*size
		l.storages[key], data = data[8:end], data[end:]
	}
	l.rest = data
	return l, nil
}
