package show

import (
	"errors"
	"fmt"
	"io"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// chunk is how much output is held back. A failure before that much leaves none.
const chunk = 1 << 20

// largePart is the size from which it is worth remembering what a part printed as.
const largePart = 256

// A printer writes Go values as JSON. After an error it does nothing.
type printer struct {
	w      io.Writer
	buf    []byte
	err    error
	source decode.Value
	budget *format.Budget
	// paid is how much of buf the budget has been charged for.
	paid int
	// prepaid is set while what is printed has been paid for.
	prepaid bool
	// printed is set if the output is streamed, not kept. It has what each large
	// tensor cost the first time.
	printed map[*tensor.Tensor]int64
	pretty  bool
	indent  int
	depth   int
	path    []step
	// open has the length of the path to each container that is being printed.
	open map[identity]int
	// sizes is set in a rehearsal. It has what each large container printed as,
	// so that one which is shared is counted again without being printed again.
	sizes map[identity]int64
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
		path := p.pathTo(len(p.path))
		if inner, ok := errors.AsType[*value.PathError](err); ok {
			path, err = append(path, inner.Path...), inner.Err
		}
		p.err = fmt.Errorf("at %s%s: %w", p.source.Path(), path.String()[1:], err)
	}
	return p.err == nil
}

// pay charges for all that has been printed, and for n bytes more.
func (p *printer) pay(n int64) bool {
	n, p.paid = n+int64(len(p.buf)-p.paid), len(p.buf)
	return p.prepaid && p.err == nil || p.ok(p.budget.Spend(n))
}

func (p *printer) flush() {
	if p.pay(0) {
		_, p.err = p.w.Write(p.buf)
	}
	p.buf, p.paid = p.buf[:0], 0
}

// cheaply runs write, which prints about n bytes that may be a repeat, at the
// price of one. A rehearsal only pays.
func (p *printer) cheaply(n int64, write func()) {
	const fullPrice = 16 // the bytes that cost as much as any others
	if p.printed == nil || p.prepaid {
		write()
	} else if p.pay(min(2+n, fullPrice)+format.RepeatCost(n)) && p.sizes == nil {
		p.prepaid = true
		write()
		p.prepaid, p.paid = false, len(p.buf)
	}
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
	p.cheaply(2*int64(p.indent), func() {
		p.raw("\n")
		for range p.indent {
			p.raw("  ")
		}
	})
}

func (p *printer) left() int64 { return p.budget.Left() - int64(len(p.buf)-p.paid) }

func (p *printer) remember(id identity, size int64) {
	if size > largePart {
		p.sizes[id] = size
	}
}
