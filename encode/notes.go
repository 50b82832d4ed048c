package encode

import "github.com/offband-format/offband/internal/format"

// noted is a root that has notes, as a decode.Value may.
type noted interface {
	Notes() (format.Notes, error)
}

// addNotes gives the notes of an encoded root, if it has any, the last buffer.
func (e *encoder) addNotes(root any) (added bool, err error) {
	n, ok := root.(noted)
	if !ok {
		return false, nil
	}
	notes, err := n.Notes()
	if notes != nil {
		data := notes.Bytes()
		e.buffers = append(e.buffers, buffer{size: int64(len(data)), data: data})
	}
	return notes != nil, err
}
