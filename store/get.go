package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/store/internal/sys"
	"github.com/offband-format/offband/store/internal/wire"
)

// A process may have about 65,000 mappings in all, and each object's counts as
// up to three. Past this many, objects are copied.
const maxMappings = 8192

var mappings atomic.Int64

// An Object is a sealed object, held until Release. Its memory is mapped
// copy-on-write: writing to it changes nothing for anybody else. An object of up
// to 64 KiB is copied instead, which is quicker than mapping it.
type Object struct {
	id       ID
	bytes    []byte
	released atomic.Bool

	mapping *mmap.Mapping
	client  *Client // nil for a copy, which needs no hold
	tag     uint64
	lease   *lease // if set, it holds the object in the place of tag
}

// Get holds an object, or returns an error that wraps [ErrNotFound].
func (c *Client) Get(key Key) (*Object, error) {
	return c.get(context.Background(), key, wire.Request{}, false)
}

// GetAndDelete is Get and Delete in one step, so that only one caller gets the object.
func (c *Client) GetAndDelete(key Key) (*Object, error) {
	return c.get(context.Background(), key, wire.Request{Flags: wire.AndDelete}, false)
}

// Borrow is a quicker Get that maps nothing, and so guards less: writing to the
// object ends the program, and a raw slice kept past Release may show another
// object's bytes.
func (c *Client) Borrow(key Key) (*Object, error) {
	return c.get(context.Background(), key, wire.Request{}, true)
}

// Wait is Get, once there is an object of that name.
func (c *Client) Wait(ctx context.Context, name Name) (*Object, error) {
	o, err := c.get(ctx, name, wire.Request{Size: wire.Forever}, false)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("waiting for %q: %w", name, context.Cause(ctx))
	}
	if errors.Is(err, ErrNotFound) { // nothing else ends the wait
		return nil, c.unavailable(errors.New("the server has ended"))
	}
	return o, err
}

func (c *Client) get(ctx context.Context, key Key, req wire.Request, borrow bool) (*Object, error) {
	req.Op, req.Flags = wire.Get, req.Flags|wire.Copy|wire.Lease
	err := key.find(&req)
	if err == nil {
		req.Tag, err = c.hold()
	}
	if err != nil {
		return nil, err
	}
	o := &Object{tag: req.Tag}
	if !req.Has(wire.AndDelete) {
		o.lease = c.unpark(&req)
	}
	var r reply
	if o.lease != nil {
		r.Reply = o.lease.at
	} else if r, err = c.call(ctx, &req, nil); r.Place == wire.Leased {
		c.keep(&lease{req.ID, req.Name, req.Tag + 1, r.token, r.Reply})
	}
	o.id, o.bytes = ID(r.ID), r.payload
	if err == nil && r.Place == wire.InReply {
		c.unhold()
		return o, nil
	}
	if err == nil {
		err = o.open(c, r, borrow)
	}
	if o.client == nil {
		o.letGo(c)
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (o *Object) letGo(c *Client) {
	if o.lease != nil {
		c.park(o.lease)
		c.unhold()
	} else {
		c.release(o.tag)
	}
}

func (o *Object) open(c *Client, r reply, borrow bool) (err error) {
	defer r.file.Close()
	switch f := cmp.Or(r.file, c.arena); {
	case borrow && r.file == nil:
		o.bytes, err = c.readable.slice(c, r)
	case mappings.Load() >= maxMappings && r.Size < math.MaxInt/2:
		o.bytes = mem.Uninitialized(int(r.Size))
		_, err = f.ReadAt(o.bytes, r.Offset)
		return err
	default:
		if o.bytes, o.mapping, err = sys.Map(f, r.Offset, r.Size, sys.CopyOnWrite); err == nil {
			mappings.Add(1)
		}
	}
	if err == nil {
		o.client = c
	}
	return err
}

// ID returns the object's ID.
func (o *Object) ID() ID { return o.id }

// Root returns the object's value, to be read lazily. Its tensors and tables are
// views, which last until Release.
func (o *Object) Root(opts ...decode.Option) decode.Value {
	return decode.Parse(o.bytes, append(opts[:len(opts):len(opts)], decode.Owner(o))...)
}

// Bytes returns the object's bytes, which start on a multiple of 64. They must
// not be used after Release.
func (o *Object) Bytes() []byte { return o.bytes }

// Err returns [ErrClosed] after Release, and nil before.
func (o *Object) Err() error {
	if o.released.Load() {
		return ErrClosed
	}
	return nil
}

// Release lets the store reuse the object's memory. From then on its values and
// tensors return [ErrClosed], and a slice of it faults rather than show another
// object. Later calls do nothing.
func (o *Object) Release() {
	if o.released.Swap(true) || o.client == nil {
		return
	}
	if o.mapping != nil {
		o.mapping.Close()
		mappings.Add(-1)
	}
	o.letGo(o.client)
}
