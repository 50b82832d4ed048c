package decode

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

type field struct {
	fields.Field
	codec  *codec
	number int
	// key is the name as MessagePack, and word a short key in the top of a number.
	key  string
	word uint64
}

type structure struct {
	typ    reflect.Type
	fields []field
	// exact finds a field by its name, and loose an untagged one by its folded name.
	exact, loose map[string]*field
	// required is the keys of a standard name that have no empty form.
	required []string
	// leading is how many of the first fields are numbers and strings.
	leading int
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func (cc compiler) structure(c *codec) {
	list, err := fields.Of(c.typ)
	if err != nil {
		c.refuse(err)
		return
	}
	s := &structure{c.typ, make([]field, len(list)), map[string]*field{}, map[string]*field{}, nil, 0}
	flat := true
	for i, f := range list {
		key := msgp.AppendString(make([]byte, 8), f.Name)
		s.fields[i] = field{f, cc.codec(f.Type), i, string(key[8:]), binary.LittleEndian.Uint64(key[len(key)-8:])}
		if c := s.fields[i].codec; s.leading == i && !f.Indirect && c.isScalar && c.name == "" {
			s.leading++
		}
		if fields.Builtin(c.typ) && f.Type.Kind() == reflect.Int64 {
			s.required = append(s.required, f.Name)
		} else if fields.Builtin(c.typ) {
			s.fields[i].codec = orNil(s.fields[i].codec)
		}
		s.exact[f.Name] = &s.fields[i]
		if _, taken := s.loose[fold(f.Name)]; taken && !f.Tagged {
			s.loose[fold(f.Name)] = nil
		} else if !f.Tagged {
			s.loose[fold(f.Name)] = &s.fields[i]
		}
		flat = flat && !f.Indirect
	}
	if c.one, c.spread = s.one, s.spread; flat {
		c.bulk = s.bulk
	}
}

// orNil reads nil as the zero value, as the maps of the standard names allow.
func orNil(c *codec) *codec {
	return &codec{typ: c.typ, one: func(r *reader, p mem.Ptr) error {
		if r.Type == format.Nil {
			p.Value(c.typ).SetZero()
			return nil
		}
		return c.one(r, p)
	}}
}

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

// place returns where a field is, making the embedded structs on the way.
func (s *structure) place(f *field, p mem.Ptr) mem.Ptr {
	if f.Indirect {
		return s.embedded(f, p)
	}
	return p.Add(f.Offset)
}

func (s *structure) embedded(f *field, p mem.Ptr) mem.Ptr {
	t := s.typ
	for _, i := range f.Index {
		if t.Kind() == reflect.Pointer {
			if t = t.Elem(); p.Deref().IsNil() {
				*mem.As[mem.Ptr](p) = mem.PtrOf(reflect.New(t))
			}
			p = p.Deref()
		}
		p, t = p.Add(t.Field(i).Offset), t.Field(i).Type
	}
	return p
}

func (s *structure) one(r *reader, p mem.Ptr) error {
	if r.Type != format.Map {
		return s.other(r, p)
	}
	if err := r.enter(); err != nil {
		return err
	}
	start, entries := r.at.data, int(r.Bits)
	done, err := s.scalars(r, p, entries)
	if err != nil || (done == entries && s.required == nil) {
		return r.leave(err)
	}
	keys := keyList{at: r.at, entries: entries}
	keys.at.data, keys.at.left = start, r.at.left+2*done
	for _, name := range s.required {
		if !keys.has(r.src, name) {
			return format.Corrupt("the key %q is missing", name)
		}
	}
	for left, fields := entries-done, s.fields[done:]; left > 0; left-- {
		var f *field
		// Keys usually come in the order of the fields.
		if len(fields) > 0 && r.takeKey(&fields[0]) {
			f = &fields[0]
		} else if f, err = s.nextField(r, &keys); err != nil {
			return err
		} else if f == nil {
			continue
		}
		if err = r.next(); err == nil && r.origin == nil {
			err = f.codec.one(r, s.place(f, p))
		} else if err == nil {
			err = r.into(f.codec, s.place(f, p))
		}
		if err != nil {
			return at(f.Name, err)
		}
		fields = s.fields[f.number+1:]
	}
	return r.leave(nil)
}

// scalars reads the leading entries that are numbers and strings in the order of
// the fields, and returns how many. It keeps its place in registers, which is
// what lets a small message be read as fast as by a plain MessagePack decoder.
func (s *structure) scalars(r *reader, p mem.Ptr, entries int) (done int, err error) {
	data := r.at.data
	for r.inline = false; done < min(entries, s.leading); done++ {
		f := &s.fields[done]
		if !f.startsWithKey(data) {
			break
		}
		rest, bad := r.Read(data[len(f.key):])
		if bad != nil || r.Type >= format.Array {
			break
		}
		r.origin, r.owned = nil, false
		if err := f.codec.one(r, p.Add(f.Offset)); err != nil {
			return done, at(f.Name, err)
		}
		data = rest
	}
	r.at.data, r.at.left = data, r.at.left-2*done
	return done, nil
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

// other reads a map under a name, or one record.
func (s *structure) other(r *reader, p mem.Ptr) error {
	var class string
	if r.isInert() {
		class = string(r.Data[len(inertPrefix):])
	}
	err := r.unwrap()
	if err == nil && class != "" {
		err = s.checkObject(r, class)
	}
	if err == nil && r.Type == namedType {
		err = r.contents()
	}
	if err != nil {
		return err
	}
	if r.Type == format.Map {
		return s.one(r, p)
	}
	if r.Type != tensorType {
		return r.mismatch(s.typ)
	}
	t, err := r.view()
	if err != nil {
		return err
	}
	if len(t.Shape()) > 0 {
		return r.mismatch(s.typ)
	}
	if t, err = t.Reshape(1); err != nil {
		return err
	}
	return s.spread(r, t, mem.Rows{First: p, Stride: s.typ.Size(), Len: 1})
}

// matchAll returns the field for each of the names, or nil.
func (s *structure) matchAll(names []string) []*field {
	matched, exact := make([]*field, len(names)), make([]bool, len(s.fields))
	for _, name := range names {
		if f := s.exact[name]; f != nil {
			exact[f.number] = true
		}
	}
	for i, name := range names {
		matched[i] = s.match(name, func(name string) bool { return exact[s.exact[name].number] })
	}
	return matched
}

func (s *structure) bulk(r *reader, c *format.Column, start int, rows mem.Rows) (bool, error) {
	if c.Kind != format.RecordColumn {
		return false, nil
	}
	for i, f := range s.matchAll(c.Names) {
		if f != nil {
			if err := r.rows(f.codec, c.Children[i], start, rows.Field(f.Offset)); err != nil {
				return true, err
			}
		}
	}
	return true, nil
}

func (s *structure) spread(r *reader, t *tensor.Tensor, rows mem.Rows) error {
	if t.DType().Kind() != tensor.KindRecord {
		return fmt.Errorf("cannot read a tensor of %s into %v", t.DType().Name(), s.typ)
	}
	var names []string
	for _, f := range t.DType().Fields() {
		names = append(names, f.Name)
	}
	for i, f := range s.matchAll(names) {
		if f == nil {
			continue
		}
		if f.Indirect {
			return fmt.Errorf("cannot read records into %v, which embeds a pointer", s.typ)
		}
		part, err := t.Field(names[i])
		if err == nil && len(part.Shape()) > 1 && f.codec.spread != nil {
			err = fmt.Errorf("cannot read a sub-array of shape %v into %v", part.Shape()[1:], f.Type)
		}
		if err == nil {
			err = r.spread(f.codec, part, rows.Field(f.Offset), len(part.Shape()) == 1)
		}
		if err != nil {
			return at(f.Name, err)
		}
	}
	return nil
}
