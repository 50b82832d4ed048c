// Package peek finds where a tensor lies without having it decompressed or summed.
package peek

import "github.com/offband-format/offband/tensor"

// Memory is like [tensor.Tensor.Memory], but does not tell t's owner. The bytes may
// not be there yet, so they serve only as an address or for another view.
func Memory(t *tensor.Tensor) (data []byte, offset int) {
	unowned := *t
	unowned.SetOwner(nil)
	return unowned.Memory()
}
