package decode

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
)

type field struct {
	fields.Field
	codec  *codec
	number int
}

type structure struct {
	typ    reflect.Type
	fields []field
	// exact finds a field by its name, and loose an untagged one by its folded name.
	exact, loose map[string]*field
	// required is the keys of a standard name that have no empty form.
	required []string
	// steps has one for each field, and direct counts those before any that an
	// embedded pointer holds.
	steps  []step
	direct int
	lends  bool
}

func (cc compiler) structure(c *codec) {
	list, err := fields.Of(c.typ)
	if err != nil {
		c.refuse(err)
		return
	}
	s := &structure{typ: c.typ, lends: c.lends, fields: make([]field, len(list)), exact: map[string]*field{}, loose: map[string]*field{}}
	flat := true
	for i, f := range list {
		s.fields[i] = field{f, cc.codec(f.Type), i}
		if fields.Builtin(c.typ) && f.Type.Kind() == reflect.Int64 {
			s.required = append(s.required, f.Name)
		}
		if fields.Builtin(c.typ) {
			s.fields[i].codec = standardPart(f, s.fields[i].codec)
		}
		s.exact[f.Name] = &s.fields[i]
		folded := string(appendFolded(nil, f.Name))
		if _, taken := s.loose[folded]; taken && !f.Tagged {
			s.loose[folded] = nil
		} else if !f.Tagged {
			s.loose[folded] = &s.fields[i]
		}
		key := msgp.AppendString(make([]byte, 8), f.Name)
		s.steps = append(s.steps, step{string(key[8:]), binary.LittleEndian.Uint64(key[len(key)-8:]), f.Offset, s.fields[i].codec})
		flat = flat && !f.Indirect
		if flat {
			s.direct++
		}
	}
	c.one, c.spread, c.short, c.shortHead = s.one, s.spread, s.entries, mapHead
	if flat {
		c.bulk = s.bulk
	}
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
	return s.entries(r, p, int(r.Bits))
}

func (s *structure) entries(r *reader, p mem.Ptr, entries int) (err error) {
	if err := r.enter(); err != nil {
		return err
	}
	start, left, done := r.at.data, r.at.left, 0
	inline := r.inline
	if inline && !s.lends { // keys usually come in the order of the fields
		steps := s.steps[:min(entries, s.direct)]
		row, stop, err := r.run(steps, mem.Rows{First: p, Len: 1})
		if err != nil {
			return at(s.fields[stop].Name, err)
		}
		done = row*len(steps) + stop
	}
	if done == entries && s.required == nil {
		return r.leave(nil)
	}
	keys := keyList{at: frame{data: start, left: left}, entries: entries}
	if !inline {
		keys.at = r.at
	}
	for _, name := range s.required {
		if !keys.has(r.src, name) {
			return format.Corrupt("the key %q is missing", name)
		}
	}
	parent := r.parent(s.lends)
	for left, fields := entries-done, s.fields[done:]; left > 0; left-- {
		var f *field
		var key string
		// Keys usually come in the order of the fields.
		if len(fields) > 0 && r.takeKey(&s.steps[fields[0].number]) {
			f, key = &fields[0], fields[0].Name
		} else if f, key, err = s.nextField(r, &keys); err != nil {
			return err
		} else if f == nil {
			continue
		}
		if f.codec.lends {
			r.toKey(parent, strings.Clone(key))
		}
		if err := r.nextInto(f.codec, s.place(f, p)); err != nil {
			return at(strings.Clone(key), err)
		}
		fields = s.fields[f.number+1:]
	}
	return r.leave(nil)
}

// other reads a map under a name, or one record.
func (s *structure) other(r *reader, p mem.Ptr) error {
	if err := r.resolve(wantStruct); err != nil {
		return err
	}
	if r.meaning().Is(names.Inert) {
		return s.object(r, p)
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

const blockBytes, minBlockRows = 128 << 10, 256

func (s *structure) bulk(r *reader, c *format.Column, start int, rows mem.Rows) (bool, error) {
	if c.Kind != format.RecordColumn {
		return false, nil
	}
	matched, contested, _ := s.matchAll(c.Names)
	if contested { // a row may lack either key
		return false, nil
	}
	// Every field takes a pass over the rows, so they go in blocks that stay in the cache.
	step := max(minBlockRows, blockBytes/int(max(rows.Stride, 1)))
	depth, parent := r.depth, r.parent(s.lends)
	for from := 0; from < rows.Len; from += step {
		block := rows.Range(from, min(from+step, rows.Len))
		var failure error
		for i, f := range matched {
			if f == nil || block.Len == 0 {
				continue
			}
			var err error
			if f.codec.lends {
				err = r.lendField(f.codec, c.Children[i], start, from, block.Field(f.Offset), parent, c.Names[i])
			} else {
				err = r.rows(f.codec, c.Children[i], start+from, block.Field(f.Offset))
			}
			if err != nil {
				// A later field may yet fail in an earlier row.
				failure, block.Len, r.depth = at(c.Names[i], err), r.takeRow(), depth
			}
		}
		if failure != nil {
			r.failedRow = from + block.Len
			return true, failure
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
	matched, _, err := s.matchAll(names)
	if err != nil {
		return err
	}
	parent := r.parent(s.lends)
	for i, f := range matched {
		if f == nil {
			continue
		}
		r.toKey(parent, names[i])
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
			return at(names[i], err)
		}
	}
	return nil
}
