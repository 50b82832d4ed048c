package value

import (
	"reflect"

	"github.com/offband-format/offband/internal/fields"
)

// Register gives type T a name, under which Python can register a class too.
// A T is then stored with its name, and comes back as a T in an any.
//
// Call it from an init function, before any T is read or written. It panics if
// the name or the type is taken.
func Register[T any](name string) { fields.Register(name, reflect.TypeFor[T]()) }
