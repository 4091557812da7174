package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/retry"
)

// History says how a stream relates to a position that was taken in it earlier.
type History int

// The results of [CheckHistory].
const (
	// Identical means that the very message at the position is still there.
	Identical History = iota + 1
	// Consistent means that nothing in the stream contradicts the position.
	Consistent
	// WentBack means that the stream has lost its newest messages, as after a
	// power cut or a restore from a backup. It may have grown again since.
	WentBack
)

// leaderSkew allows for the clocks of two servers that lead a stream one after the other.
const leaderSkew = 50 * time.Millisecond

// CheckHistory checks that a stream still agrees with a position, which says that it had reached at.Seq by at.Time. A
// stream that has lost its newest messages gives their sequences to new ones, and their later times reveal that.
func CheckHistory(ctx context.Context, b Broker, info *Info, at StreamPosition) (History, error) {
	switch {
	case info.Last < at.Seq:
		return WentBack, nil
	case at.Seq == 0 || at.Time == 0: // the first release kept no times
		return Consistent, nil
	case info.Last == at.Seq && info.Newest == at.Time:
		return Identical, nil
	case info.Last == at.Seq && info.Newest < at.Time, info.First > at.Seq:
		return Consistent, nil
	}
	found, err := b.Find(ctx, info.Name, ">", at.Seq)
	switch {
	case err != nil && !errors.Is(err, ErrNoMessage):
		return 0, err
	case found == at:
		return Identical, nil
	case found.Seq == at.Seq && found.Time > at.Time:
		return WentBack, nil
	case found.Seq == at.Seq:
		return Consistent, nil
	}

	// The message itself has been removed. If an earlier sequence has a later time, the stream has gone back.
	later, err := b.Since(ctx, info.Name, time.Unix(0, at.Time).Add(leaderSkew))
	switch {
	case err != nil && !errors.Is(err, ErrNoMessage):
		return 0, err
	case err == nil && later.Seq <= at.Seq:
		return WentBack, nil
	}
	return Consistent, nil
}

const (
	// A leader that has just been deposed may answer with an old state, for about as long as an election takes.
	deposedFor   = 10 * time.Second
	deposedPause = 500 * time.Millisecond
)

// ConfirmEnd returns info if the stream reaches seq. If it does not, and is replicated, the reply may be from a deposed
// leader. ConfirmEnd then asks again until the stream reaches seq or an election must be over.
func ConfirmEnd(ctx context.Context, info Info, seq uint64, ask func() (Info, error)) (_ Info, err error) {
	for began := time.Now(); err == nil && info.Last < seq && info.Replicas > 1 && time.Since(began) < deposedFor; {
		err = retry.Sleep(ctx, deposedPause)
		if err == nil {
			info, err = ask()
		}
	}
	return info, err
}

// End returns the position of the stream's newest message.
func (i *Info) End() StreamPosition {
	if i.Newest <= 0 { // a server may forget the time of a message that it has removed
		return StreamPosition{Seq: i.Last, Time: i.Now}
	}
	return StreamPosition{Seq: i.Last, Time: i.Newest}
}

// HasGaps reports whether messages have been removed after the oldest one that is left.
func (i *Info) HasGaps() bool { return i.Msgs > 0 && i.Msgs < i.Last-i.First+1 }

// Further returns whichever of s and other lies further on. Of two at one sequence, it prefers one with a time.
func (s StreamPosition) Further(other StreamPosition) StreamPosition {
	if other.Seq > s.Seq || other.Seq == s.Seq && s.Time == 0 {
		return other
	}
	return s
}
