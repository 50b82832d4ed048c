package pickle5

import (
	"fmt"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/signature"
	"github.com/offband-format/offband/pickle5/internal/arrow"
	"github.com/offband-format/offband/pickle5/internal/numpy"
	"github.com/offband-format/offband/pickle5/internal/pandas"
	"github.com/offband-format/offband/pickle5/internal/public"
	"github.com/offband-format/offband/pickle5/internal/scipy"
	"github.com/offband-format/offband/pickle5/internal/stdlib"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
)

// builtIn holds the handlers that every read has.
var builtIn = []func(*vm.Global) *vm.Handler{
	stdlib.Handlers,
	public.Handlers,
	numpy.Handlers,
	scipy.Handlers,
	pandas.Handlers,
	arrow.Handlers,
}

type config struct {
	vm.Config
	bufferCallback func([]byte)
	allowInert     bool
}

// An Option changes how a pickle is read or written.
type Option func(*config)

func configure(options []Option) *config {
	c := new(config)
	for _, option := range options {
		option(c)
	}
	return c
}

// Buffers gives a reader the out-of-band buffers, in order. Arrays are views of them.
func Buffers(buffers ...[]byte) Option { return func(c *config) { c.Buffers = buffers } }

// Handlers gives classes a meaning. find is asked once about each global that
// the pickle names, before the built-in handlers, and returns nil for those that
// it does not know.
func Handlers(find func(*vm.Global) *vm.Handler) Option {
	return func(c *config) { c.Handlers = append(c.Handlers, find) }
}

// Persistent gives the values of persistent ids, which otherwise stay inert.
func Persistent(load func(m *vm.Machine, id any) (any, error)) Option {
	return func(c *config) { c.Persistent = load }
}

// Owner names the owner of input that may go away, such as a mapped file.
// Tensors then return its error instead of reading that memory.
func Owner(owner tensor.Owner) Option { return func(c *config) { c.Owner = owner } }

// Borrow makes bytes values views of the input, as tensors always are.
func Borrow() Option { return func(c *config) { c.Borrow = true } }

// WithLimits replaces the default limits.
func WithLimits(limits format.Limits) Option { return func(c *config) { c.Limits = limits } }

// WithBudget makes a read spend from a budget that it shares with others.
func WithBudget(budget *format.Budget) Option { return func(c *config) { c.Budget = budget } }

// Decompressed tells a read with a shared budget that the pickle's own bytes were
// charged for when they were decompressed.
func Decompressed(is bool) Option { return func(c *config) { c.Decompressed = is } }

// Load reads the pickle at the front of data into the types that package value
// lists. The result also says where the pickle ends and which globals it names.
func Load(data []byte, options ...Option) (vm.Result, error) { return configure(options).load(data) }

func (c *config) load(data []byte) (vm.Result, error) {
	if len(c.Handlers) == 0 {
		c.Handlers = builtIn
	} else {
		c.Handlers = append(c.Handlers, builtIn...)
	}
	result, err := vm.Run(data, c.Config)
	if err == nil {
		return result, nil
	}
	if what := signature.Of(data); what != "" {
		err = fmt.Errorf("%w; it looks like %s, which foreign.Open reads", err, what)
	}
	return result, err
}
