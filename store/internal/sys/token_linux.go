package sys

import (
	"encoding/binary"
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// A Token is something that only one of two processes can have. It is an eventfd,
// whose counter is 1 while the token is parked and 0 while it is taken. It is no
// os.File, as the runtime would then wake at every change.
type Token int

// A counter at its limit refuses more.
const recalled = math.MaxUint64 - 1

// NewToken returns a parked token, and a descriptor of it to pass on.
func NewToken() (Token, *os.File, error) {
	fd, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
	if err != nil {
		return 0, nil, err
	}
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	shared := os.NewFile(uintptr(dup), "token") // while it blocks, so that the runtime does not poll it
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		shared.Close()
		unix.Close(fd)
		return 0, nil, err
	}
	return Token(fd), shared, nil
}

// Take takes the token, and reports whether it was parked. It must not be
// called after a Recall that returned false.
func (t Token) Take() bool {
	var count [8]byte
	_, err := unix.Read(int(t), count[:])
	return err == nil
}

// Park puts a taken token back, unless it has been recalled.
func (t Token) Park() bool { return t.add(1) == nil }

// Recall takes the token if it is parked, and otherwise keeps it from being parked.
func (t Token) Recall() (taken bool) {
	for errors.Is(t.add(recalled), unix.EAGAIN) {
		if t.Take() {
			return true
		}
	}
	return false
}

func (t Token) add(n uint64) error {
	var count [8]byte
	binary.NativeEndian.PutUint64(count[:], n)
	_, err := unix.Write(int(t), count[:])
	return err
}

// Close closes this process's descriptor.
func (t Token) Close() { unix.Close(int(t)) }
