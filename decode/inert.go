package decode

import (
	"fmt"

	"github.com/offband-format/offband/format"
)

// inertPrefix starts the name of a pickled object whose class has no Go form.
const inertPrefix = "pickle:"

// checkObject refuses a pickled object, whose keys are next, if it would leave
// the struct empty because it has no attributes to match.
func (s *structure) checkObject(r *reader, class string) error {
	if r.Type != format.Map {
		return nil
	}
	keys := keyList{at: r.at, entries: int(r.Bits)}
	if s.exact["$error"] == nil && keys.has(r.src, "$error") {
		return fmt.Errorf(`this %.80q could not be read; its key "$error" says why`, class)
	}
	for _, key := range []string{"$args", "$state", "$items"} {
		if keys.entries == 1 && s.exact[key] == nil && keys.has(r.src, key) {
			return fmt.Errorf("cannot read a %.80q into %v: the pickle names no attributes, and has only the key %q", class, s.typ, key)
		}
	}
	return nil
}
