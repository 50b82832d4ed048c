package show

import (
	"fmt"
	"iter"
	"strings"

	"github.com/offband-format/offband/decode"
)

// Complete returns up to limit paths that go one key further than the last
// complete step of prefix, and start with it.
func Complete(root decode.Value, prefix string, limit int) []string {
	var paths []string
	for end := len(prefix); end >= 0 && paths == nil; {
		end = strings.LastIndexAny(prefix[:end], "./")
		v, err := Lookup(root, "$."+prefix[:max(end, 0)])
		if err != nil {
			continue
		}
		for key := range keysOf(v) {
			if path := prefix[:end+1] + key; strings.HasPrefix(path, prefix) && Text(key) == key {
				if paths = append(paths, path); len(paths) == limit {
					break
				}
			}
		}
	}
	return paths
}

// keysOf yields the names of a table's columns, or a map's strings and integers.
func keysOf(v decode.Value) iter.Seq[string] {
	return func(yield func(string) bool) {
		if t, _ := openTable(v); t != nil {
			for i := 0; i < int(t.NumCols()) && yield(t.Column(i).Name()); i++ {
			}
			return
		}
		for key := range v.Entries() {
			if kind := key.Kind(); kind == decode.KindString || kind == decode.KindInt {
				if x, err := key.Any(); err == nil && !yield(fmt.Sprint(x)) {
					return
				}
			}
		}
	}
}
