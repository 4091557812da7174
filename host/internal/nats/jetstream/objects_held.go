package jetstream

import (
	"context"
	"errors"
)

// Holds reports whether the stream still has an object's last chunk, which is
// the first to go when a stream loses its newest messages.
func (o Objects) Holds(ctx context.Context, object Object) (bool, error) {
	_, err := o.Broker.Find(ctx, o.Stream, o.subject(object.Name, object.Chunks-1), 1)
	if errors.Is(err, ErrNoMessage) {
		return false, nil
	}
	return err == nil, err
}

// Lost reports whether the stream has gone back to before the end of an object that
// was stored before info was read. An object that has been removed is not lost.
func (o Objects) Lost(ctx context.Context, info *Info, object Object) (bool, error) {
	if info.Last < object.First+uint64(object.Chunks-1) {
		return true, nil
	}
	if held, err := o.Holds(ctx, object); held || err != nil {
		return false, err
	}
	// A removal leaves the object's first sequence empty.
	found, err := o.Broker.Find(ctx, o.Stream, ">", object.First)
	if errors.Is(err, ErrNoMessage) {
		return false, nil
	}
	return found.Seq == object.First, err
}
