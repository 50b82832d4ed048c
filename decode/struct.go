package decode

import (
	"encoding/binary"
	"fmt"
	"reflect"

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
		flat = flat && !f.Indirect
	}
	if c.one, c.spread = s.one, s.spread; flat {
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
		if err := r.nextInto(f.codec, s.place(f, p)); err != nil {
			return at(f.Name, err)
		}
		fields = s.fields[f.number+1:]
	}
	return r.leave(nil)
}

// scalars reads the leading entries that are numbers and strings in the order of
// the fields, and returns how many. It is quicker than [reader.next], as it keeps
// its place in registers.
func (s *structure) scalars(r *reader, p mem.Ptr, entries int) (done int, err error) {
	data, leading := r.at.data, s.fields[:min(entries, s.leading)]
	r.origin, r.owned, r.inline = nil, false, false
	for ; done < len(leading); done++ {
		f := &leading[done]
		if !f.startsWithKey(data) {
			break
		}
		rest, bad := r.Read(data[len(f.key):])
		if bad != nil || r.Type >= format.Array {
			break
		}
		if err := f.codec.one(r, p.Add(f.Offset)); err != nil {
			return done, at(f.Name, err)
		}
		data = rest
	}
	r.at.data, r.at.left = data, r.at.left-2*done
	return done, nil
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
	for from := 0; from < rows.Len; from += step {
		block := rows.Range(from, min(from+step, rows.Len))
		for i, f := range matched {
			if f == nil {
				continue
			}
			if err := r.rows(f.codec, c.Children[i], start+from, block.Field(f.Offset)); err != nil {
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
	matched, _, err := s.matchAll(names)
	if err != nil {
		return err
	}
	for i, f := range matched {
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
