package value

// An Item is one entry of a [Dict].
type Item struct{ Key, Value any }

// Dict is a Python dict. Unlike a Go map it keeps its order, and takes keys
// such as tuples and bytes.
type Dict []Item

// OrderedDict is a Python collections.OrderedDict.
type OrderedDict []Item

// Get returns the value under a string key. It scans the items: for many
// look-ups in a large dict, unmarshal into a Go map instead.
func (d Dict) Get(key string) (any, bool) {
	for _, item := range d {
		if k, ok := item.Key.(string); ok && k == key {
			return item.Value, true
		}
	}
	return nil, false
}

// Get is like [Dict.Get].
func (d OrderedDict) Get(key string) (any, bool) { return Dict(d).Get(key) }
