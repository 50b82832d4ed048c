package mem

import (
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"
)

// A Summed owner has a checksum for its memory. Make one by embedding a [Sum].
type Summed interface {
	Owner
	// Check returns an error if the memory is damaged. It comes before every copy.
	Check() error
	// Lend comes before a view is handed out, to which its holder may write.
	Lend()
}

// Check returns an error if the memory of owner, which may be nil, is closed or damaged.
func Check(owner Owner) error {
	if owner == nil {
		return nil
	}
	if err := owner.Err(); err != nil {
		return err
	}
	if summed, ok := owner.(Summed); ok {
		return summed.Check()
	}
	return nil
}

// Lend tells owner, which may be nil, that a view of its memory is handed out.
func Lend(owner Owner) {
	if summed, ok := owner.(Summed); ok {
		summed.Lend()
	}
}

// A Backed owner maps a file that writes to its memory do not reach.
type Backed interface {
	// Backs reports whether part is such memory.
	Backs(part []byte) bool
	// Reread writes the file's own bytes for such a part to w.
	Reread(part []byte, w io.Writer) error
}

// A Sum compares memory with its CRC-32, once. What the program itself wrote to
// a view is not damage: memory is summed before it is lent, unless its file can
// be read again.
type Sum struct {
	// Owner is that of Data, and may be nil.
	Owner Owner
	Data  []byte
	CRC   uint32

	mu      sync.Mutex
	known   atomic.Bool
	matches bool
}

// Err implements [Owner].
func (s *Sum) Err() error {
	if s.Owner == nil {
		return nil
	}
	return s.Owner.Err()
}

// Lend implements [Summed].
func (s *Sum) Lend() {
	if !s.known.Load() && s.file() == nil {
		_, _ = s.Matches() // the answer is kept for the first copy
	}
}

func (s *Sum) file() Backed {
	if file, ok := s.Owner.(Backed); ok && file.Backs(s.Data) {
		return file
	}
	return nil
}

// Matches reports whether the memory is sound. It fails if that cannot be read.
func (s *Sum) Matches() (bool, error) {
	if s.known.Load() {
		return s.matches, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known.Load() {
		return s.matches, nil
	}
	err := Guard(s.Owner, func() error {
		s.matches = crc32.ChecksumIEEE(s.Data) == s.CRC
		return nil
	})
	if err != nil {
		return false, err
	}
	if file := s.file(); !s.matches && file != nil {
		stored := crc32.NewIEEE()
		s.matches = file.Reread(s.Data, stored) == nil && stored.Sum32() == s.CRC
	}
	s.known.Store(true)
	return s.matches, nil
}
