package catalog

import (
	"errors"
	"fmt"
	"os"
)

var errEnded = fmt.Errorf("%w: the session has ended", ErrInvalid)

// A Session is one client. All that it holds goes when it ends.
type Session struct {
	ID   uint64
	Done chan struct{} // closed when it ends

	c     *Catalog
	holds map[uint64]hold // by the client's tag; nil once ended
}

// A hold keeps either an object's bytes or an owner alive.
type hold struct {
	object *object
	owner  *owner
	writer bool // it may seal the object, which goes with it otherwise
}

// An owner's objects are deleted when it ends.
type owner struct {
	id      uint64
	objects map[*object]struct{}
}

// Begin starts a session. It is an owner under its own ID, held with tag 0.
func (c *Catalog) Begin() *Session {
	s := &Session{Done: make(chan struct{}), c: c, holds: map[uint64]hold{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.ID = s.own(0)
	c.sessions[s.ID] = s
	return s
}

// Session returns the session with that ID.
func (c *Catalog) Session(id uint64) (*Session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sessions[id]; s != nil {
		return s, nil
	}
	return nil, errEnded
}

// End releases every hold.
func (s *Session) End() {
	c := s.c
	c.mu.Lock()
	defer c.leave()
	for _, h := range s.holds {
		if !c.frozen {
			c.drop(h)
		}
	}
	s.holds = nil
	delete(c.sessions, s.ID)
	close(s.Done)
}

func (s *Session) checkTag(tag uint64) error {
	if s.holds == nil {
		return errEnded
	}
	if _, taken := s.holds[tag]; taken || tag == 0 {
		return fmt.Errorf("%w: tag %d is in use", ErrInvalid, tag)
	}
	return nil
}

func (s *Session) hold(tag uint64, o *object, writer bool) {
	o.holds++
	s.c.holds++
	s.holds[tag] = hold{object: o, writer: writer}
}

// Release ends the hold with that tag, if there is one.
func (s *Session) Release(tag uint64) {
	s.c.mu.Lock()
	defer s.c.leave()
	if h, ok := s.holds[tag]; ok {
		delete(s.holds, tag)
		s.c.drop(h)
	}
}

func (c *Catalog) drop(h hold) {
	if h.owner != nil {
		delete(c.owners, h.owner.id)
		for o := range h.owner.objects {
			c.remove(o)
		}
		return
	}
	if h.writer && h.object.state == draft {
		c.remove(h.object)
	}
	c.holds--
	c.unpin(h.object)
}

// Own returns the ID of a new owner, which lasts as long as the hold.
func (s *Session) Own(tag uint64) (uint64, error) {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	if err := s.checkTag(tag); err != nil {
		return 0, err
	}
	return s.own(tag), nil
}

func (s *Session) own(tag uint64) uint64 {
	w := &owner{s.c.newID(), map[*object]struct{}{}}
	s.c.owners[w.id] = w
	s.holds[tag] = hold{owner: w}
	return w.id
}

// Inherit holds the objects that another session holds with these tags.
func (s *Session) Inherit(from uint64, tags []uint64) error {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	parent := s.c.sessions[from]
	if parent == nil {
		return errEnded
	}
	for _, tag := range tags {
		if o := parent.holds[tag].object; o != nil && s.checkTag(tag) == nil {
			s.hold(tag, o, false)
		}
	}
	return nil
}

// A Key finds an object by its name if there is one, and else by its ID.
type Key struct {
	ID   uint64
	Name string
}

func (c *Catalog) find(k Key, orHeld bool) (*object, error) {
	if k.Name != "" {
		if o := c.names[k.Name]; o != nil {
			return o, nil
		}
		return nil, fmt.Errorf("%w: %q", ErrNotFound, k.Name)
	}
	if o := c.objects[k.ID]; o != nil && (o.state == sealed || o.state == deleted && orHeld) {
		return o, nil
	}
	return nil, fmt.Errorf("%w: %016x was deleted or replaced, or is another store's", ErrNotFound, k.ID)
}

// A Location says where a held object's bytes are: in File, which the receiver
// closes, or else in the arena at Offset.
type Location struct {
	ID           uint64
	Offset, Size int64
	File         *os.File
}

// Get holds an object. With take it deletes the object too. With orHeld it also
// finds a deleted one that somebody holds.
func (s *Session) Get(tag uint64, k Key, take, orHeld bool) (Location, error) {
	c := s.c
	c.mu.Lock()
	o, err := c.find(k, orHeld)
	if err == nil {
		err = s.checkTag(tag)
	}
	if err != nil {
		c.mu.Unlock()
		return Location{}, err
	}
	s.hold(tag, o, false)
	o.fetched = true
	if take && o.state == sealed {
		c.remove(o)
	}
	at, block := Location{ID: o.id, Size: o.size}, o.block
	if block != nil {
		at.Offset = block.Offset
	}
	if err = c.unlock(); err == nil && block == nil {
		at.File, err = c.disk.Open(o.key())
	}
	if err != nil {
		s.Release(tag)
	}
	return at, err
}

// Delete deletes an object. Those who hold it can go on reading.
func (c *Catalog) Delete(k Key) error {
	c.mu.Lock()
	o, err := c.find(k, false)
	if err == nil {
		c.remove(o)
	}
	return errors.Join(err, c.unlock())
}

type waiters struct {
	ready chan struct{}
	count int
}

// Watch returns a channel that is closed when an object next gets this name,
// and a function to call when done with it.
func (c *Catalog) Watch(name string) (ready <-chan struct{}, stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.waiting[name]
	if w == nil {
		w = &waiters{ready: make(chan struct{})}
		c.waiting[name] = w
	}
	w.count++
	return w.ready, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if w.count--; w.count == 0 && c.waiting[name] == w {
			delete(c.waiting, name)
		}
	}
}
