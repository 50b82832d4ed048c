package catalog

import "errors"

// A Taking is a deletion by a get. It can be undone while the object is held,
// so that a get which fails loses nothing.
type Taking struct {
	object *object
	owner  *owner
	// Until it is settled, a durable object's record may still be on its way out.
	settled bool
	undone  bool
}

// take deletes a sealed object, and pins it until the taking is settled.
func (c *Catalog) take(o *object) *Taking {
	t := &Taking{object: o, owner: o.owner}
	o.holds++
	c.remove(o)
	return t
}

// Settle says whether the reply to a get has been sent. If not, the object is
// put back. It does nothing for a nil t.
func (c *Catalog) Settle(t *Taking, sent bool) {
	if t == nil {
		return
	}
	c.mu.Lock()
	defer c.leave()
	t.settled, t.undone = true, t.undone || !sent
	if t.undone {
		_ = c.putBack(t) // nobody is left to tell
	}
	c.unpin(t.object)
}

// Undo puts back the object that the get with this tag deleted, if there is one.
func (cl *Client) Undo(tag uint64) error {
	c := cl.catalog
	c.mu.Lock()
	defer c.leave()
	t := cl.holds[tag].taking
	if t == nil || t.undone {
		return nil
	}
	t.undone = true
	if !t.settled {
		return nil
	}
	t.object.holds++
	defer c.unpin(t.object)
	return c.putBack(t)
}

// putBack publishes a pinned object again, unless it would have been deleted by
// now anyway. Its error means that the object will be gone after a restart.
func (c *Catalog) putBack(t *Taking) (err error) {
	o := t.object
	outdated := func() bool {
		return c.names[o.name] != nil || t.owner != nil && c.owners[t.owner.id] == nil
	}
	if outdated() {
		return nil
	}
	if o.durable {
		err = c.commit(o)
		if outdated() {
			return errors.Join(err, c.unlocked(func() error { return c.disk.Forget(o.key()) }))
		}
	}
	o.owner = t.owner
	if o.owner != nil {
		o.owner.objects[o] = struct{}{}
	}
	c.publish(o)
	return err
}
