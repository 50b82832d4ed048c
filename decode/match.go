package decode

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/fields"
)

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// match returns the field for a key, or nil. A loose match gives way to the
// field's exact key, which has reports on.
func (s *structure) match(key string, has func(name string) bool) *field {
	if f := s.exact[key]; f != nil || len(s.loose) == 0 {
		return f
	}
	if f := s.loose[fold(key)]; f != nil && !has(f.Name) {
		return f
	}
	return nil
}

// matchAll returns the field for each of the names, or nil, and whether two of
// them could go to one field.
func (s *structure) matchAll(names []string) (matched []*field, contested bool) {
	matched = make([]*field, len(names))
	exact, wanted := make([]bool, len(s.fields)), make([]bool, len(s.fields))
	for _, name := range names {
		if f := s.exact[name]; f != nil {
			exact[f.number], wanted[f.number] = true, true
		}
	}
	for i, name := range names {
		matched[i] = s.match(name, func(name string) bool {
			n := s.exact[name].number
			contested, wanted[n] = contested || wanted[n], true
			return exact[n]
		})
	}
	return matched, contested
}

func (f *field) startsWithKey(data []byte) bool {
	if n := len(f.key); n <= 8 && len(data) >= 8 {
		return binary.LittleEndian.Uint64(data)<<(64-8*n) == f.word
	}
	return len(data) >= len(f.key) && string(data[:len(f.key)]) == f.key
}

// takeKey passes over the next value if it is f's key. Only a packed frame has data.
func (r *reader) takeKey(f *field) bool {
	if r.at.left == 0 || !f.startsWithKey(r.at.data) {
		return false
	}
	r.at.data, r.at.left = r.at.data[len(f.key):], r.at.left-1
	return true
}

// nextField reads a key and returns its field. If there is none, it passes over
// the value too.
func (s *structure) nextField(r *reader, keys *keyList) (*field, error) {
	if err := r.next(); err != nil {
		return nil, err
	}
	if r.Type == format.Str {
		if f := s.match(r.name(), func(name string) bool { return keys.has(r.src, name) }); f != nil {
			return f, nil
		}
	}
	if fields.Builtin(s.typ) { // it may be part of a whole load, which checks every value
		key, err := r.any()
		if err != nil {
			return nil, err
		}
		c := r.comparer()
		if c.Check(key); c.Err != nil {
			return nil, keyError(c.Err)
		}
		_, err = r.nextAny()
		return nil, err
	}
	if err := r.skipChildren(); err != nil {
		return nil, err
	}
	return nil, r.skip(1)
}

// A keyList tells which str keys a map has, reading them when first asked.
type keyList struct {
	at      frame
	entries int
	// few holds the keys of a small map, and many those of a large one.
	few  []string
	many map[string]bool
}

func (l *keyList) has(src *source, name string) bool {
	if l.few == nil && l.many == nil {
		l.load(src)
	}
	return l.many[name] || slices.Contains(l.few, name)
}

// load stops at an error, which the reading of the map itself will come to.
func (l *keyList) load(src *source) {
	r := newReader(src)
	defer r.release()
	r.begin()
	if r.at = l.at; l.entries > fewKeys {
		l.many = map[string]bool{}
	} else {
		l.few = make([]string, 0, l.entries)
	}
	for i := 0; i < l.entries && r.next() == nil; i++ {
		if r.Type == format.Str && l.many != nil {
			l.many[r.name()] = true
		} else if r.Type == format.Str {
			l.few = append(l.few, r.name())
		}
		if r.skipChildren() != nil || r.skip(1) != nil {
			return
		}
	}
}
