package vm

import (
	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/value"
)

// Up to this many keys, comparing each pair beats hashing.
const fewKeys = 8

// setEntries sets alternating keys and values as Python does: a repeated key
// keeps its first place and takes the last value.
func (m *Machine) setEntries(dict *[]value.Item, pairs []any) {
	if len(pairs)%2 != 0 {
		m.failf("a dict has a key with no value")
	}
	entries, n := *dict, len(pairs)/2
	if len(entries) == 0 && n > 0 {
		entries = m.entries.make(n)[:0]
	}
	entries = grow(m, entries, n)
	key := func(i int) any { return entries[i].Key }
	ix := m.indexFor(mem.PtrTo(dict), len(entries), n, key)
	for ; len(pairs) >= 2 && m.keys.Err == nil; pairs = pairs[2:] {
		i := 0
		if ix != nil {
			i = m.keys.Place(ix, pairs[0], len(entries), key)
		} else {
			m.keys.Check(pairs[0])
			for i < len(entries) && (differ(entries[i].Key, pairs[0]) || !m.keys.Equal(entries[i].Key, pairs[0])) {
				i++
			}
		}
		if i == len(entries) {
			entries = append(entries, value.Item{Key: pairs[0], Value: pairs[1]})
		} else {
			entries[i].Value = pairs[1]
		}
	}
	m.check(m.keys.Err)
	*dict = entries
}

func (m *Machine) addKeys(set *[]any, added []any) {
	items := *set
	if len(items) == 0 && len(added) > 0 {
		items = m.items.make(len(added))[:0]
	}
	items = grow(m, items, len(added))
	key := func(i int) any { return items[i] }
	ix := m.indexFor(mem.PtrTo(set), len(items), len(added), key)
	for _, k := range added {
		i := 0
		if ix != nil {
			i = m.keys.Place(ix, k, len(items), key)
		} else {
			m.keys.Check(k)
			for i < len(items) && (differ(items[i], k) || !m.keys.Equal(items[i], k)) {
				i++
			}
		}
		if i == len(items) {
			items = append(items, k)
		}
	}
	m.check(m.keys.Err)
	*set = items
}

func (m *Machine) distinct(added []any) *[]any {
	set := m.lists.put([]any{})
	m.addKeys(set, added)
	return set
}

// Distinct returns the first of each group of keys that Python counts as equal.
func (m *Machine) Distinct(added []any) []any {
	m.Spend(itemSize * int64(len(added)))
	return *m.distinct(added)
}

// Dict returns the dict that Python makes of alternating keys and values.
func (m *Machine) Dict(pairs []any) value.Dict {
	m.Spend(itemSize * int64(len(pairs)))
	dict := m.dicts.put([]value.Item{})
	m.setEntries(dict, pairs)
	return *dict
}

// indexFor returns an index of a container's keys with room for more, or nil if
// they are few. Most containers are filled by one opcode and share one index.
func (m *Machine) indexFor(container mem.Ptr, have, more int, key func(int) any) *keys.Index {
	if have+more <= fewKeys {
		return nil
	}
	if have == 0 {
		m.scratch.Reset(more)
		return &m.scratch
	}
	ix := m.indexes[container]
	if ix == nil {
		if m.indexes == nil {
			m.indexes = map[mem.Ptr]*keys.Index{}
		}
		ix = new(keys.Index)
		m.indexes[container] = ix
	}
	ix.Reserve(have + more)
	for i := ix.Len(); i < have; i++ {
		m.keys.Place(ix, key(i), i, key)
	}
	return ix
}

// differ is a quick test that two keys are strings and not the same.
func differ(a, b any) bool {
	s, ok := a.(string)
	t, ok2 := b.(string)
	return ok && ok2 && (len(s) != len(t) || len(s) > 0 && s[0] != t[0])
}
