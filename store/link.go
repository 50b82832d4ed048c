package store

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/store/internal/socket"
	"github.com/offband-format/offband/store/internal/sys"
	"github.com/offband-format/offband/store/internal/wire"
)

// A link is the client's end of one connection, used by one request at a time.
type link struct {
	*net.UnixConn
	in      *socket.Reader
	buf     []byte // a request, and then its reply
	control [64]byte
}

type reply struct {
	wire.Reply
	payload []byte // starts on a multiple of 64
	file    *os.File
}

// connect begins a session, or joins one.
func connect(address string, session uint64) (*link, reply, error) {
	c, err := socket.Dial(address)
	if err != nil {
		return nil, reply{}, err
	}
	l := &link{UnixConn: c, in: socket.NewReader(c), buf: make([]byte, 0, wire.MaxRequest)}
	r, err := l.exchange(&wire.Request{Op: wire.Hello, Tag: wire.Magic, ID: session, Size: wire.Version}, nil)
	if err == nil {
		err = r.err()
	}
	if err == nil && session == 0 && r.file == nil {
		err = errNoDescriptor
	}
	if err != nil {
		l.Close()
	}
	return l, r, err
}

var errNoDescriptor = errors.New("no descriptor arrived, as when this process has too many files open")

// A fillError is the caller's, and not the connection's.
type fillError struct{ error }

// exchange sends a request, whose payload fill writes, and reads the reply.
func (l *link) exchange(req *wire.Request, fill func([]byte) error) (r reply, err error) {
	b := req.Append(l.buf)
	if fill != nil {
		if err := fill(b[len(b):][:req.Payload]); err != nil {
			return r, fillError{err}
		}
	}
	if _, err := l.Write(b[:len(b)+int(req.Payload)]); err != nil {
		return r, err
	}
	b = b[:cap(b)]
	n, control, err := l.in.ReadMsg(b, l.control[:])
	if err != nil {
		return r, err
	}
	if control > 0 {
		r.file = sys.Passed(l.control[:control])
	}
	if n < wire.HeaderSize {
		_, err = io.ReadFull(l, b[n:wire.HeaderSize])
		n = wire.HeaderSize
	}
	if r.Reply = wire.ParseReply(b); err == nil && (r.Status > wire.Failed || r.Place > wire.InReply || r.Payload >= 1<<31) {
		err = errors.New("what answers is not an offband store")
	}
	if err == nil && r.Payload > 0 {
		r.payload = mem.Uninitialized(int(r.Payload))
		_, err = io.ReadFull(l, r.payload[copy(r.payload, b[wire.HeaderSize:n]):])
	}
	if err != nil {
		r.file.Close()
	}
	return r, err
}

// A refusal is an error in the server's words.
type refusal struct {
	kind error
	text string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.kind }

func (r *reply) err() error {
	if r.Status != wire.OK {
		return &refusal{statusErrors[r.Status], string(r.payload)}
	}
	if r.Place == wire.InFile && r.file == nil {
		return fmt.Errorf("object %v: %w", ID(r.ID), errNoDescriptor)
	}
	return nil
}
