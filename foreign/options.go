package foreign

import "github.com/offband-format/offband/format"

type config struct {
	limits     format.Limits
	trusted    bool
	allowInert bool
	progress   func(done, total int64)
	metadata   map[string]string
}

// An Option changes how a file is read or written.
type Option func(*config)

func configure(options []Option) *config {
	c := new(config)
	for _, option := range options {
		option(c)
	}
	return c
}

// WithLimits replaces the default limits, for opening a file and for all uses of its value.
func WithLimits(limits format.Limits) Option { return func(c *config) { c.limits = limits } }

// Trusted skips the validation of Arrow data when it is read.
func Trusted() Option { return func(c *config) { c.trusted = true } }

// AllowInert lets [WriteFile] write a pickle that names the classes and
// functions of inert objects. Python runs those when it loads the file.
func AllowInert() Option { return func(c *config) { c.allowInert = true } }

// Progress has [WriteFile] report the bytes written so far, and about how many
// there will be, or -1 if that is not known. In the last report they are equal.
func Progress(report func(done, total int64)) Option {
	return func(c *config) { c.progress = report }
}

// WithMetadata gives [WriteFile] the __metadata__ of a safetensors file.
func WithMetadata(metadata map[string]string) Option {
	return func(c *config) { c.metadata = metadata }
}
