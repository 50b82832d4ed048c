package pickle5

import (
	"fmt"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/option"
	"github.com/offband-format/offband/internal/signature"
	"github.com/offband-format/offband/pickle5/internal/arrow"
	"github.com/offband-format/offband/pickle5/internal/numpy"
	"github.com/offband-format/offband/pickle5/internal/pandas"
	"github.com/offband-format/offband/pickle5/internal/public"
	"github.com/offband-format/offband/pickle5/internal/scipy"
	"github.com/offband-format/offband/pickle5/internal/stdlib"
	"github.com/offband-format/offband/pickle5/vm"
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
	option.Set
	handlers       []func(*vm.Global) *vm.Handler
	persistent     func(*vm.Machine, any) (any, error)
	bufferCallback func([]byte)
}

// An Option is the root package's, which every reader and writer takes.
type Option = option.Option

func configure(options []Option) (c config) {
	c.Set = c.With(options)
	for _, hook := range c.Hooks {
		switch hook := hook.(type) {
		case func(*vm.Global) *vm.Handler:
			c.handlers = append(c.handlers, hook)
		case func(*vm.Machine, any) (any, error):
			c.persistent = hook
		case func([]byte):
			c.bufferCallback = hook
		}
	}
	return c
}

// Buffers gives a reader the out-of-band buffers, in order. Arrays are views of them.
func Buffers(buffers ...[]byte) Option { return decode.Buffers(buffers...) }

// Handlers gives classes a meaning. find is asked once about each global that
// the pickle names, before the built-in handlers, and returns nil for those that
// it does not know.
func Handlers(find func(*vm.Global) *vm.Handler) Option { return option.Hook(find) }

// Persistent gives the values of persistent ids, which otherwise stay inert.
func Persistent(load func(m *vm.Machine, id any) (any, error)) Option { return option.Hook(load) }

// Borrow makes bytes values views of the input, as tensors always are.
func Borrow() Option { return decode.Borrow() }

// WithLimits replaces the default limits.
func WithLimits(limits format.Limits) Option { return option.Limits(limits) }

// Load reads the pickle at the front of data into the types that package value
// lists. The result also says where the pickle ends and which globals it names.
func Load(data []byte, options ...Option) (vm.Result, error) { return configure(options).load(data) }

func (c config) load(data []byte) (vm.Result, error) {
	handlers := builtIn
	if len(c.handlers) > 0 {
		handlers = append(c.handlers, builtIn...)
	}
	result, err := vm.Run(data, vm.Config{
		Handlers: handlers, Buffers: c.Buffers, Persistent: c.persistent, Owner: c.Owner, Borrow: c.Borrow,
		Limits: c.Limits, Budget: c.Budget, Decompressed: c.Decompressed,
	})
	if err == nil {
		return result, nil
	}
	if what := signature.Of(data); what != "" {
		err = fmt.Errorf("%w; it looks like %s, which foreign.Open reads", err, what)
	}
	return result, err
}
