package names

import (
	"strings"

	"github.com/offband-format/offband/internal/fields"
)

// InertPrefix starts the name of a pickled object whose class has no Go form.
const InertPrefix = "pickle:"

// IsKnown reports whether this program knows what a name means: the format or a
// reader of other formats defines it, or a type is registered under it.
func IsKnown(name string) bool {
	switch name {
	case Tuple, Set, FrozenSet, OrderedDict, "msgpack.ext", "pickle", PickledItem, "offband.ref",
		"numpy.dtype_of", "numpy.type", "numpy.recarray", "numpy.matrix", "numpy.masked_constant", "pandas.dtype_of",
		"torch.size", "torch.dtype", "torch.device", "torch.sparse", "torch.quantized", "torch.storage":
		return true
	}
	return IsLeaf(name) || IsArrow(name) || strings.HasPrefix(name, InertPrefix) || fields.TypeNamed(name) != nil
}

// IsNewer reports whether a name can only be from a later version of the format.
// Unlike a user's name, it may change what the value under it means.
func IsNewer(name string) bool { return fields.Reserved(name) && !IsKnown(name) }
