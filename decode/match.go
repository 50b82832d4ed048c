package decode

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/format"
)

// appendFolded appends name in lower case and without its underscores.
func appendFolded(b []byte, name string) []byte {
	for _, c := range name {
		if c != '_' {
			b = utf8.AppendRune(b, unicode.ToLower(c))
		}
	}
	return b
}

// match returns the field that a key names or resembles, or nil.
func (s *structure) match(key string) *field {
	if f := s.exact[key]; f != nil || len(s.loose) == 0 {
		return f
	}
	return s.loose[string(appendFolded(make([]byte, 0, 64), key))]
}

// A spelling says how the keys of one map spell one field.
type spelling struct {
	// exact is set if a key is the field's name.
	exact bool
	// loose is a key that only resembles the name, and rival another.
	loose, rival string
}

func (sp *spelling) add(f *field, key string) {
	switch {
	case key == f.Name:
		sp.exact = true
	case sp.loose == "":
		sp.loose = key
	case key != sp.loose:
		sp.rival = key
	}
}

// choose returns f if key is the one that fills it, or else nil. The exact name
// wins, and among other spellings none does.
func (sp *spelling) choose(f *field, key string) (*field, error) {
	switch {
	case key == f.Name:
	case sp.exact:
		return nil, nil
	case sp.rival != "":
		return nil, fmt.Errorf("the keys %.80q and %.80q both match the field %s; name one of them in its tag", sp.loose, sp.rival, f.Name)
	}
	return f, nil
}

// matchAll returns the field for each of the names, or nil, and whether two of
// them could go to one field.
func (s *structure) matchAll(names []string) (matched []*field, contested bool, err error) {
	matched = make([]*field, len(names))
	spellings := append(make([]spelling, 0, 16), make([]spelling, len(s.fields))...)
	for i, name := range names {
		if f := s.match(name); f != nil {
			sp := &spellings[f.number]
			matched[i], contested = f, contested || sp.exact || sp.loose != ""
			sp.add(f, name)
		}
	}
	for i, f := range matched {
		if f != nil && err == nil {
			matched[i], err = spellings[f.number].choose(f, names[i])
		}
	}
	return matched, contested, err
}

// takeKey passes over the next value if it is the step's key. Only a packed frame has data.
func (r *reader) takeKey(s *step) bool {
	if r.at.left == 0 || !s.startsWithKey(r.at.data) {
		return false
	}
	r.at.data, r.at.left = r.at.data[len(s.key):], r.at.left-1
	return true
}

// nextField reads a key and returns its field, and the key in the input's memory.
// If there is no field, it passes over the value too.
func (s *structure) nextField(r *reader, keys *keyList) (*field, string, error) {
	if err := r.next(); err != nil {
		return nil, "", err
	}
	if r.Type == format.Str {
		f, err := s.match(r.name()), error(nil)
		if f != nil && f.Name != r.name() {
			f, err = keys.spelling(s, r.src, f).choose(f, r.name())
		}
		if f != nil || err != nil {
			return f, r.name(), err
		}
	}
	if fields.Builtin(s.typ) { // it may be part of a whole load, which checks every value
		key, err := r.any()
		if err != nil {
			return nil, "", err
		}
		c := r.comparer()
		if c.Check(key); c.Err != nil {
			return nil, "", keyError(c.Err)
		}
		_, err = r.nextAny()
		return nil, "", err
	}
	if err := r.skipChildren(); err != nil {
		return nil, "", err
	}
	return nil, "", r.skip(1)
}

// A keyList looks ahead at the keys of a map.
type keyList struct {
	at        frame
	entries   int
	spellings []spelling
}

func (l *keyList) has(src *source, name string) (found bool) {
	l.each(src, func(key string) { found = found || key == name })
	return found
}

// spelling reads the keys when it is first asked.
func (l *keyList) spelling(s *structure, src *source, f *field) *spelling {
	if l.spellings == nil {
		l.spellings = make([]spelling, len(s.fields))
		l.each(src, func(key string) {
			if f := s.match(key); f != nil {
				l.spellings[f.number].add(f, key)
			}
		})
	}
	return &l.spellings[f.number]
}

// each visits the str keys. It stops at an error, which the reading of the map
// itself will come to.
func (l *keyList) each(src *source, visit func(key string)) {
	r := newReader(src)
	defer r.release()
	r.begin()
	r.at = l.at
	for i := 0; i < l.entries && r.next() == nil; i++ {
		if r.Type == format.Str {
			visit(r.name())
		}
		if r.skipChildren() != nil || r.skip(1) != nil {
			return
		}
	}
}
