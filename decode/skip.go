package decode

import "github.com/offband-format/offband/internal/format"

// A look-up passes over all that is inside its container, and so does the next,
// one level down. From this depth, the ends of what it passes are remembered.
const rememberDepth = 8

// skipIn passes over the next n values of f.
func (r *reader) skipIn(f *frame, n int) (err error) {
	if f.kind != packedFrame || r.eager || r.depth < rememberDepth {
		return f.skip(n)
	}
	f.data, err = r.src.skip(f.data, n)
	f.left -= n
	return err
}

// skip is format.Skip, except that it reads a long container only once.
func (s *source) skip(data []byte, n int) (_ []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lengths == nil {
		s.lengths = map[*byte]int{}
	}
	type container struct {
		start []byte
		// left is how many values come after it in the one that holds it.
		left int
	}
	var open []container
	for head := (token{}); n > 0 || len(open) > 0; {
		if n == 0 {
			last := open[len(open)-1]
			if length := len(last.start) - len(data); length > shortScan {
				s.lengths[&last.start[0]] = length
			}
			open, n = open[:len(open)-1], last.left
			continue
		}
		start := data
		if data, err = head.Read(data); err != nil {
			return nil, err
		}
		if n--; head.Type != format.Array && head.Type != format.Map {
			continue
		}
		// Lengths are not checked on the way here, so spans of a damaged blob may overlap.
		if length := s.lengths[&start[0]]; length > 0 && length <= len(start) {
			data = start[length:]
		} else if open, n = append(open, container{start, n}), head.children(); n < 0 {
			return nil, format.Corrupt("the tree ends in the middle of a value")
		} else if err := s.limits.CheckDepth(len(open)); err != nil {
			return nil, err
		}
	}
	return data, nil
}
