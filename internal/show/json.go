package show

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// chunk is how much output is held back. A failure before that much leaves none.
const chunk = 1 << 20

// JSON writes v and a newline, indented if pretty. The output counts towards
// v's expansion limit. docs/command.md lists how each type is spelled.
func JSON(w io.Writer, v decode.Value, pretty bool) error {
	x, err := v.Any()
	if err != nil {
		return err
	}
	p := newPrinter(w, v, v.Budget())
	p.pretty = pretty
	if err := mem.Guard(nil, func() error { p.value(x); return nil }); err != nil {
		return err
	}
	p.raw("\n")
	p.flush()
	return p.err
}

// A printer writes Go values as JSON. After an error it does nothing.
type printer struct {
	w      io.Writer
	buf    []byte
	err    error
	source decode.Value
	budget *format.Budget
	pretty bool
	indent int
	depth  int
	path   []step
	// open has the length of the path to each container that is being printed.
	open map[identity]int
	// repeats is set where a dict may have one key twice, as an Arrow struct can.
	repeats bool
	blocks  blocks
}

// A step is a key, or else an index.
type step struct {
	key   any
	index int
}

func newPrinter(w io.Writer, source decode.Value, budget *format.Budget) *printer {
	return &printer{w: w, source: source, budget: budget}
}

func (p *printer) pathTo(length int) value.Path {
	path := make(value.Path, length)
	for i, s := range p.path[:length] {
		if path[i] = s.key; s.index >= 0 {
			path[i] = s.index
		}
	}
	return path
}

// ok records err, and reports whether printing goes on.
func (p *printer) ok(err error) bool {
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("at %s%s: %w", p.source.Path(), p.pathTo(len(p.path)).String()[1:], err)
	}
	return p.err == nil
}

func (p *printer) flush() {
	if p.ok(p.budget.Spend(int64(len(p.buf)))) {
		_, p.err = p.w.Write(p.buf)
	}
	p.buf = p.buf[:0]
}

// more flushes a full buffer, and reports whether printing goes on.
func (p *printer) more() bool {
	if len(p.buf) >= chunk {
		p.flush()
	}
	return p.err == nil
}

func (p *printer) raw(s string) { p.buf = append(p.buf, s...) }

// A group is an array or object that has been opened.
type group struct {
	*printer
	items int
	// lines gives each item a line of its own.
	lines bool
}

func (p *printer) begin(bracket string, lines bool) group {
	p.raw(bracket)
	p.indent++
	return group{printer: p, lines: lines && p.pretty}
}

// next starts an item, and reports whether printing goes on.
func (g *group) next() bool {
	if g.items++; g.items > 1 {
		g.buf = append(g.buf, ',')
	}
	if g.lines {
		g.newline()
	} else if g.pretty && g.items > 1 {
		g.raw(" ")
	}
	return g.more()
}

// key starts a member of an object.
func (g *group) key(name string) bool {
	g.next()
	g.text(name)
	if g.raw(":"); g.pretty {
		g.raw(" ")
	}
	return g.err == nil
}

func (g *group) end(bracket string) {
	if g.indent--; g.lines && g.items > 0 {
		g.newline()
	}
	g.raw(bracket)
}

func (p *printer) newline() {
	p.raw("\n")
	for range p.indent {
		p.raw("  ")
	}
}

// child prints x, which is one step further along the path.
func (p *printer) child(s step, x any) {
	p.path = append(p.path, s)
	p.value(x)
	p.path = p.path[:len(p.path)-1]
}

func (p *printer) value(x any) {
	if p.scalar(x) || !p.ok(p.source.Limits().CheckDepth(p.depth)) {
		return
	}
	if id, ok := identityOf(x); ok {
		if length, cycle := p.open[id]; cycle {
			g := p.begin("{", false)
			g.key("$cycle")
			g.text(p.source.Path() + p.pathTo(length).String()[1:])
			g.end("}")
			return
		}
		if p.open == nil {
			p.open = map[identity]int{}
		}
		p.open[id] = len(p.path)
		defer delete(p.open, id)
	}
	p.depth++
	p.container(x)
	p.depth--
}

func (p *printer) container(x any) {
	switch x := x.(type) {
	case []any:
		p.list(x)
	case value.Tuple:
		p.list(x)
	case value.Set:
		p.list(x)
	case value.FrozenSet:
		p.list(x)
	case value.Dict:
		p.dict(x, "")
	case value.OrderedDict:
		p.dict(x, "")
	case value.Named:
		p.named(x.Name, x.Value)
	case *tensor.Tensor, value.Scalar, value.Torch, value.Objects, value.Strings, value.Masked:
		p.array(x, nil)
	case value.Marshaler:
		if standIn, err := x.MarshalOffband(); p.ok(err) {
			p.container(standIn)
		}
	default:
		if v := reopen(p.source, x); !p.table(v) {
			p.fields(v)
		}
	}
}

// fields prints a Go value of any other type as what it is stored as.
func (p *printer) fields(v decode.Value) {
	var x any
	var err error
	switch inner := v.Inner(); inner.Kind() {
	case decode.KindMap:
		var d value.Dict
		for key, item := range inner.Entries() {
			k, keyErr := key.Any()
			field, fieldErr := item.Any()
			d, err = append(d, value.Item{Key: k, Value: field}), cmp.Or(err, keyErr, fieldErr)
		}
		x = d
	case decode.KindList:
		var items []any
		err = inner.Unmarshal(&items)
		x = items
	case decode.KindTensor:
		x, err = inner.Tensor()
	case decode.KindInt:
		x, err = inner.Int()
	case decode.KindNil:
	default:
		x, err = inner.Any()
	}
	if p.ok(err) {
		p.named(v.Name(), x)
	}
}

func (p *printer) named(name string, x any) {
	switch name {
	case "", "numpy.matrix", "numpy.recarray", "numpy.masked_constant":
		p.value(x)
		return
	}
	if d, ok := x.(value.Dict); ok {
		p.dict(d, name)
		return
	}
	g := p.begin("{", !isScalar(x))
	g.key("$name")
	g.text(name)
	if x != nil && g.key("$value") {
		g.value(x)
	}
	g.end("}")
}

func (p *printer) list(items []any) {
	g := p.begin("[", p.pretty && slices.ContainsFunc(items, func(x any) bool { return !isScalar(x) }))
	for i := 0; i < len(items) && g.next(); i++ {
		p.child(step{index: i}, items[i])
	}
	g.end("]")
}

// dict prints an object, whose first member is its name if it has one. Where
// two keys would read the same, it prints a list of pairs, so that none is lost.
func (p *printer) dict(d []value.Item, name string) {
	var keys []string
	if p.repeats || slices.ContainsFunc(d, func(item value.Item) bool {
		key, ok := item.Key.(string)
		return !ok || key == "$name" || key == "$value"
	}) {
		if keys = p.distinctKeys(d); keys == nil || name != "" && (slices.Contains(keys, "$name") || slices.Contains(keys, "$value")) {
			p.named(name, pairs(d))
			return
		}
	}
	p.object(d, keys, name)
}

// object prints d under keys, or under its own string keys if that is nil.
func (p *printer) object(d []value.Item, keys []string, name string) {
	g := p.begin("{", true)
	if name != "" {
		g.key("$name")
		g.text(name)
	}
	for i, item := range d {
		key, _ := item.Key.(string)
		if keys != nil {
			key = keys[i]
		}
		if !g.key(key) {
			break
		}
		p.child(step{item.Key, -1}, item.Value)
	}
	g.end("}")
}

func pairs(d []value.Item) []any {
	list := make([]any, len(d))
	for i, item := range d {
		list[i] = []any{item.Key, item.Value}
	}
	return list
}

// distinctKeys returns the keys as text, or nil if two are the same.
func (p *printer) distinctKeys(d []value.Item) []string {
	keys := make([]string, len(d))
	for i, item := range d {
		keys[i] = p.keyText(item.Key)
	}
	sorted := slices.Clone(keys)
	if slices.Sort(sorted); len(slices.Compact(sorted)) < len(keys) {
		return nil
	}
	return keys
}

// keyText returns the string that a key is printed as, or else its JSON.
func (p *printer) keyText(key any) string {
	if s, ok := key.(string); ok || p.err != nil {
		return s
	}
	var out strings.Builder
	q := newPrinter(&out, p.source, p.budget)
	q.depth, q.path, q.open = p.depth, p.path, p.open
	q.value(key)
	q.flush()
	p.err = q.err
	return unquote(out.String())
}

// An identity tells a container from an equal one. Only Go values that a pickle
// built can share their parts or hold themselves.
type identity struct {
	address uintptr
	length  int
	typ     reflect.Type
}

func identityOf(x any) (identity, bool) {
	switch v := reflect.ValueOf(x); v.Kind() {
	case reflect.Slice:
		return identity{v.Pointer(), v.Len(), v.Type()}, v.Len() > 0
	case reflect.Pointer:
		return identity{v.Pointer(), 0, v.Type()}, !v.IsNil()
	}
	switch x := x.(type) {
	case value.Objects:
		return identityOf(x.Items)
	case value.Named:
		id, ok := identityOf(x.Value)
		id.length = -id.length - 1 // not the same as the value under the name
		return id, ok
	}
	return identity{}, false
}

// reopen returns x, a part of source, as a Value under the same limits.
func reopen(source decode.Value, x any) decode.Value {
	limits := format.Limits{Depth: source.Limits().Depth, Floor: source.Budget().Left()}
	options := []decode.Option{decode.WithLimits(limits), decode.InputSize(0)}
	if source.Trusted() {
		options = append(options, decode.Trusted())
	}
	return decode.ValueOf(x, options...)
}
