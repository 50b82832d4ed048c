package encode

import (
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/mem"
)

// Small maps are mostly used as structs are: the same few keys come again and
// again. An encoder remembers such keys, sorted and packed. To look each of them
// up in a map is much quicker than to walk the map and sort what it has.

const (
	// maxKeySet is the most keys that a remembered set has.
	maxKeySet = 16
	// keySetWays is how many sets of each size are remembered.
	keySetWays = 4
	// Only one in this many unknown sets is remembered, so that keys which never
	// recur cost little. It is a prime, so that it keeps step with no pattern.
	rememberEvery = 13
)

// A keySet is the keys of some maps of one type. It never changes.
type keySet struct {
	of   *goMap
	keys []string
	// steps writes such a map from the rows that [mem.Finder.Find] gives.
	steps []step
}

type keySets struct {
	bySize [maxKeySet][keySetWays]*keySet
	missed int
}

// writeKnown writes the map at p, which has n entries, if its keys are remembered.
func (m *goMap) writeKnown(e *encoder, p mem.Ptr, n int) (known bool, err error) {
	for _, set := range &e.keySets.bySize[n-1] {
		if set == nil || set.of != m {
			continue
		}
		entries, found := m.finder.Find(p, set.keys, &e.entries)
		if !found {
			continue
		}
		if err := e.enter(); err != nil {
			return true, err
		}
		if _, failed, err := e.run(set.steps, single(entries.First)); err != nil {
			return true, at(set.keys[failed], err)
		}
		m.Release(entries, &e.entries)
		return true, e.leave(nil)
	}
	return false, nil
}

// remember is given the sorted keys of a map that was not known. Its rows are stride apart.
func (s *keySets) remember(m *goMap, keys rows, stride uintptr) {
	if s.missed++; s.missed%rememberEvery != 0 {
		return
	}
	set := &keySet{m, make([]string, keys.Len), make([]step, keys.Len)}
	fixed := msgp.AppendMapHeader(make([]byte, 0, 2*shortItem), uint32(keys.Len))
	for i := range keys.Len {
		key := *mem.As[string](keys.at(i))
		if len(key) > 2*shortItem {
			return
		}
		set.keys[i] = strings.Clone(key)
		value := m.steps[1]
		set.steps[i] = newStep(slices.Clone(msgp.AppendString(fixed, key)), uintptr(i)*stride+value.offset, value.codec)
		fixed = fixed[:0]
	}
	ways := &s.bySize[keys.Len-1]
	copy(ways[1:], ways[:])
	ways[0] = set
}
