package decode

import (
	"sync"
	"sync/atomic"

	"github.com/offband-format/offband/internal/format"
)

// A loan lets the calls that an [Unmarshaler] makes go on where the call that
// runs it stands. They share its budget, or each could spend a whole one.
type loan struct {
	// ended is set once the Unmarshaler has returned. A Value that it kept is
	// then like any other.
	ended atomic.Bool

	mu     sync.Mutex
	budget format.Budget
	copies copies
}

func (l *loan) isOpen() bool { return l != nil && !l.ended.Load() }

// lend gives v to code outside this package, with the call's budget and path.
func (r *reader) lend(v Value, use func(Value) error) error {
	l := &loan{budget: r.budget, copies: r.copies}
	v.loan, v.place, r.copies = l, r.place, copies{}
	err := use(v)
	l.ended.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	r.budget, r.copies, l.copies = l.budget, l.copies, copies{}
	return v.place.relative(err)
}

// reader returns a reader for one call on v. The caller must release it.
func (v *Value) reader() *reader {
	r := newReader(v.src)
	if l := v.loan; l.isOpen() {
		l.mu.Lock()
		defer l.mu.Unlock()
		r.loan, r.borrowed, r.budget, r.copies, l.copies = l, l.budget, l.budget, l.copies, copies{}
	}
	return r
}

// repay takes what r has spent from its loan.
func (r *reader) repay() {
	l := r.loan
	l.mu.Lock()
	defer l.mu.Unlock()
	l.budget.Deduct(r.borrowed, r.budget)
	l.copies = r.copies
}
