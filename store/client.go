package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/store/internal/socket"
	"github.com/offband-format/offband/store/internal/sys"
	"github.com/offband-format/offband/store/internal/wire"
)

const maxIdle = 16

var errClientClosed = &refusal{ErrClosed, "the store's client is closed"}

// A Client is a session with a store. It is safe for concurrent use, and no
// call waits for another.
type Client struct {
	address string
	session uint64
	// anchor is the connection that the session lasts as long as. Requests go
	// over others, which can be dropped without losing the holds.
	anchor             *link
	arena              *os.File
	size               int64 // of the arena
	readable, writable wholeArena
	lastTag            atomic.Uint64

	mu    sync.Mutex
	idle  []*link
	links map[*link]struct{} // nil once closed
	holds int                // the open client is one
}

// Dial attaches to the store at address.
func Dial(address string) (*Client, error) {
	if err := sys.Supported(); err != nil {
		return nil, err
	}
	address, err := socket.Absolute(address)
	if err != nil {
		return nil, err
	}
	c := &Client{address: address, links: map[*link]struct{}{}, holds: 1}
	anchor, r, err := connect(address, 0)
	if err != nil {
		return nil, c.unavailable(err)
	}
	anchor.buf = nil
	c.anchor, c.session, c.arena = anchor, r.ID, r.file
	c.size, c.readable.mode, c.writable.mode = r.Size, sys.ReadOnly, sys.Shared
	return c, nil
}

// Address returns the store's address.
func (c *Client) Address() string { return c.address }

// Close deletes the client's owned objects and ends its calls. Objects that it
// has got stay valid, and keep the session open, until they are released.
func (c *Client) Close() error {
	// The round trip makes the deletions visible before Close returns.
	c.send(0)
	_, _ = c.call(context.Background(), &wire.Request{Op: wire.Inherit, ID: c.session}, nil) // a store that is gone owns nothing
	c.mu.Lock()
	links := c.links
	c.links, c.idle = nil, nil
	c.mu.Unlock()
	for l := range links {
		l.Close()
	}
	if links != nil {
		c.unhold()
	}
	return nil
}

func (c *Client) unavailable(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the server has ended")
	}
	return fmt.Errorf("%w at %s: %w", ErrUnavailable, c.address, cause)
}

// hold keeps the session open until unhold, and returns a fresh tag.
func (c *Client) hold() (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links == nil {
		return 0, errClientClosed
	}
	c.holds++
	return c.lastTag.Add(1), nil
}

func (c *Client) unhold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds--; c.holds > 0 {
		return
	}
	c.anchor.Close()
	c.arena.Close()
	c.readable.close()
	c.writable.close()
}

// A wholeArena is mapped when first needed, and keeps its page tables from one
// object to the next.
type wholeArena struct {
	mode    sys.Mode
	once    sync.Once
	bytes   []byte
	mapping *mmap.Mapping
	err     error
}

func (a *wholeArena) slice(c *Client, r reply) ([]byte, error) {
	a.once.Do(func() { a.bytes, a.mapping, a.err = sys.Map(c.arena, 0, c.size, a.mode) })
	if a.err != nil {
		return nil, a.err
	}
	return a.bytes[r.Offset:][:r.Size:r.Size], nil
}

func (a *wholeArena) close() {
	if a.mapping != nil {
		a.mapping.Close()
	}
}

// release tells the server too. It ignores a tag that holds nothing.
func (c *Client) release(tag uint64) {
	c.send(tag)
	c.unhold()
}

// send sends a release, where this goroutine's next request will follow it if
// it can. A failure means that the session, and so the hold, has ended.
func (c *Client) send(tag uint64) {
	req := wire.Request{Op: wire.Release, Tag: tag}
	if l, _ := c.takeIdle(); l != nil {
		_, err := l.Write(req.Append(l.buf))
		if c.giveBack(l, err == nil); err == nil {
			return
		}
	}
	_, _ = c.anchor.Write(req.Append(nil))
}

func (c *Client) takeIdle() (l *link, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.idle); n > 0 {
		l, c.idle = c.idle[n-1], c.idle[:n-1]
	}
	return l, c.links != nil
}

func (c *Client) take() (*link, error) {
	if l, open := c.takeIdle(); l != nil {
		return l, nil
	} else if !open {
		return nil, errClientClosed
	}
	l, _, err := connect(c.address, c.session)
	if errors.Is(err, ErrInvalid) {
		err = errors.New("the server has been restarted")
	}
	if err != nil {
		return nil, c.unavailable(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links == nil {
		l.Close()
		return nil, errClientClosed
	}
	c.links[l] = struct{}{}
	return l, nil
}

// giveBack ends a request's use of l, and reports whether the client is open.
func (c *Client) giveBack(l *link, sound bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sound && c.links != nil && len(c.idle) < maxIdle {
		c.idle = append(c.idle, l)
	} else {
		delete(c.links, l)
		l.Close()
	}
	return c.links != nil
}

func (c *Client) call(ctx context.Context, req *wire.Request, fill func([]byte) error) (reply, error) {
	if len(req.Name) > wire.MaxName {
		return reply{}, fmt.Errorf("%w: a name has at most %d bytes, not %d", ErrInvalid, wire.MaxName, len(req.Name))
	}
	l, err := c.take()
	if err != nil {
		return reply{}, err
	}
	uncancelled := func() bool { return true }
	if ctx.Done() != nil {
		// Ending the input ends the wait, and leaves the reply to be read.
		uncancelled = context.AfterFunc(ctx, func() { _ = l.CloseWrite() })
	}
	r, err := l.exchange(req, fill)
	mine, isMine := err.(fillError) //nolint:errorlint // exchange does not wrap it
	open := c.giveBack(l, uncancelled() && (err == nil || isMine))
	switch {
	case err == nil:
		return r, r.err()
	case isMine:
		return r, mine.error
	case !open:
		return r, errClientClosed
	}
	return r, c.unavailable(err)
}

// Delete deletes an object. Its memory is reused once nobody holds it.
func (c *Client) Delete(key Key) error {
	req := wire.Request{Op: wire.Delete}
	if err := key.find(&req); err != nil {
		return err
	}
	_, err := c.call(context.Background(), &req, nil)
	return err
}

// List describes the sealed objects, in the order of their IDs.
func (c *Client) List() ([]Info, error) { return report[[]Info](c, wire.List) }

// Stats returns the store's totals.
func (c *Client) Stats() (Stats, error) { return report[Stats](c, wire.Stats) }

func report[T any](c *Client, op wire.Op) (result T, err error) {
	r, err := c.call(context.Background(), &wire.Request{Op: op}, nil)
	if err == nil {
		err = json.Unmarshal(r.payload, &result)
	}
	return result, err
}
