// Package vm is the bare pickle machine. It runs the opcodes of protocols 0 to
// 5, builds the values that they spell out, and calls nothing: every class is an
// inert [Object] unless a [Handler] gives it a meaning.
//
// Most programs want package pickle5, which adds handlers for the standard
// library, numpy, scipy, pandas and Arrow.
package vm

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// Config says how to run a pickle. The zero value is ready to use.
type Config struct {
	// Handlers are asked in order, once for each global. The first answer that
	// is not nil counts.
	Handlers []func(*Global) *Handler
	// Buffers are the out-of-band buffers, in order. They are never copied.
	Buffers [][]byte
	// Persistent gives the value of a persistent id. Without it, ids are inert.
	Persistent func(m *Machine, id any) (any, error)
	// Owner, if not nil, owns the input and becomes the owner of every tensor.
	Owner tensor.Owner
	// Borrow leaves bytes values pointing into the input, as tensors always do.
	Borrow bool
	Limits format.Limits
	// Budget, if not nil, is spent in place of one in proportion to the input.
	Budget *format.Budget
	// Decompressed says that the pickle may be far larger than the input that
	// Budget is for, and that its own bytes have been charged for already.
	Decompressed bool
}

// Result is what one pickle held.
type Result struct {
	Value any
	// End is the offset of the first byte after the pickle.
	End int
	// Globals are the classes and functions named, in order of first mention.
	Globals []*Global
	// Problems say why handlers left objects inert.
	Problems []error
}

// Error is a fault at one opcode.
type Error struct {
	Offset int
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("pickle: at byte %d: %v", e.Offset, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

var errCut = fmt.Errorf("%w: %w", format.ErrTruncated, io.ErrUnexpectedEOF)

// A Machine is one running pickle, as handlers see it. It must not be kept.
type Machine struct {
	*shared
	*workspace
	slabs

	data       []byte
	pos, start int // of the next byte, and of the running opcode
	floor      int // the stack below this is behind a mark
	protocol   int
	buffers    [][]byte

	memoCount  int
	sparseMemo map[uint64]slot
	keys       keys.Comparer
	indexes    map[mem.Ptr]*keys.Index

	unsettled bool
	kept      []any
}

// shared is what a pickle shares with those nested in it.
type shared struct {
	config            Config
	maxDepth, nesting int
	named             map[[2]string]*Global
	globals           []*Global
	problems          []error
	// plain is what is left for [Machine.SpendBytes].
	plain int64
}

// A workspace is the memory that no result points into.
type workspace struct {
	stack, noted []any
	memo         []slot
	marks        []int
	levels       []level
	payloads     []payload
	scratch      keys.Index
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// A fatal error ends the whole read, where any other that a handler bails out
// with ends only that handler.
type fatal struct{ error }

// Run runs the pickle at the front of data.
func Run(data []byte, c Config) (r Result, err error) {
	if c.Budget == nil {
		size := int64(len(data))
		for _, b := range c.Buffers {
			size += int64(len(b))
		}
		c.Budget = c.Limits.Budget(size)
	}
	s := &shared{config: c, maxDepth: c.Limits.MaxDepth()}
	if c.Decompressed {
		s.plain = plainCopies * int64(len(data))
	}
	err = mem.Guard(c.Owner, func() (err error) {
		r, err = s.run(data, c.Buffers)
		return err
	})
	if at, ok := errors.AsType[*Error](err); ok {
		at.Err = fault.Default(format.ErrCorrupt, at.Err)
	}
	return r, err
}

func (s *shared) run(data []byte, buffers [][]byte) (r Result, err error) {
	w, _ := workspaces.Get().(*workspace)
	m := &Machine{shared: s, workspace: w, data: data, buffers: buffers, keys: keys.Comparer{Limits: s.config.Limits, Budget: s.config.Budget}}
	defer func() {
		if cap(w.stack) > 4096 { // or every later read would pay to clear it
			w.stack = nil
		}
		clear(w.stack[:cap(w.stack)])
		clear(w.noted)
		clear(w.payloads)
		w.noted, w.payloads = w.noted[:0], w.payloads[:0]
		w.stack, w.memo, w.marks, w.levels = w.stack[:0], w.memo[:0], w.marks[:0], w.levels[:0]
		workspaces.Put(w)
	}()
	// The opcode loop is faster for not checking an error at each step.
	err = bail.Try(func() {
		r.Value = m.settle(m.loop())
		if !s.config.Borrow {
			m.copyPayloads()
		}
	})
	if f, ok := errors.AsType[fatal](err); ok {
		err = f.error
	}
	if err != nil {
		return Result{Globals: s.globals}, &Error{m.start, err}
	}
	return Result{r.Value, m.pos, s.globals, s.problems}, nil
}

// Nested runs the pickle at the front of data, with a memo of its own and the
// handlers and limits of m.
func (m *Machine) Nested(data []byte) (Result, error) {
	const maxNesting = 32
	if m.nesting == maxNesting {
		return Result{}, fmt.Errorf("%w: pickles lie more than %d deep in each other", format.ErrLimit, maxNesting)
	}
	m.nesting++
	defer func() { m.nesting-- }()
	r, err := m.run(data, nil)
	m.SpendBytes(r.End)
	if at := (*Error)(nil); errors.As(err, &at) {
		m.Spend(int64(at.Offset))
	}
	return r, err
}

// Fail ends the whole read with err. It does not return.
func (m *Machine) Fail(err error) { panic(bail.With(fatal{err})) }

func (m *Machine) failf(format string, args ...any) { m.Fail(fmt.Errorf(format, args...)) }

// Spend accounts for n bytes of memory or steps of work, and ends the read if
// that is over the limit. A pickle can pass one large argument to any number of
// calls, so a handler must spend whatever grows with its arguments.
func (m *Machine) Spend(n int64) { m.check(m.config.Budget.Spend(n)) }

// plainCopies is how often the bytes of an array are charged for: protocol 2 has them
// as text, then as bytes, then as the array.
const plainCopies = 3

// SpendBytes is like Spend, for viewing or copying n bytes of the pickle as they
// are. A few passes over a decompressed pickle are free, as they multiply nothing.
func (m *Machine) SpendBytes(n int) {
	free := min(int64(n), m.plain)
	m.plain -= free
	m.Spend(int64(n) - free)
}

// Budget returns what [Machine.Spend] spends from.
func (m *Machine) Budget() *format.Budget { return m.config.Budget }

func (m *Machine) check(err error) {
	if err != nil {
		m.Fail(err)
	}
}

// Owner returns the owner that tensors over the input must be given.
func (m *Machine) Owner() tensor.Owner { return m.config.Owner }

// Rest returns the input after the running opcode.
func (m *Machine) Rest() []byte { return m.data[m.pos:] }

// Skip consumes n bytes of [Machine.Rest], for formats that put raw data between
// opcodes. It ends the read if there are fewer.
func (m *Machine) Skip(n int) {
	m.check(bail.Try(func() { m.take(uint64(n)) }))
}
