package rig

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/targetsync/targetsync/internal/queue"
	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/internal/wiring"
	"github.com/targetsync/targetsync/shared/dispatch"
)

const (
	streamBatch = 100
	// realTimePoll is how often Advance looks for the watcher's messages under RealTime.
	realTimePoll = 20 * time.Millisecond
)

// Dispatch hands an event to the dispatch function, and leaves what it queues for Drain.
func (r *Rig) Dispatch(ctx context.Context, event []byte) (dispatch.Outcome, error) {
	return r.Dispatcher.Dispatch(ctx, event)
}

// Deliver is Dispatch and then Drain.
func (r *Rig) Deliver(ctx context.Context, event []byte) (dispatch.Outcome, error) {
	outcome, err := r.Dispatch(ctx, event)
	return outcome, errors.Join(err, r.Drain(ctx))
}

// Tick fires the schedule now, and next in a minute. The visits are spread over that minute, so
// it takes Advance to run them.
func (r *Rig) Tick(ctx context.Context) (dispatch.Outcome, error) {
	r.nextTick = r.Now().Add(time.Minute)
	return r.Dispatch(ctx, Schedule(r.Now()))
}

// Drain runs all that is due: the stream, then events, then the sweep. The clock stands still.
func (r *Rig) Drain(ctx context.Context) error {
	for ctx.Err() == nil {
		for names := range slices.Chunk(r.stream.take(), streamBatch) {
			if _, err := r.Dispatch(ctx, StreamBatch(names...)); err != nil {
				return err
			}
		}
		q := r.Events
		batch := q.Receive(queue.BatchSize)
		if len(batch) == 0 {
			q = r.Sweeps
			batch = q.Receive(queue.BatchSize)
		}
		if len(batch) == 0 {
			return nil
		}
		if err := q.Hand(ctx, batch, r.Engine.Reconcile); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Advance lets d pass. The schedule ticks each minute, and messages run as they fall due.
// A tick that fails does not stop it; the errors are returned at the end.
func (r *Rig) Advance(ctx context.Context, d time.Duration) error { return r.advance(ctx, d, true) }

// AdvanceUnswept is Advance with the schedule off, to show what events and follow-ups do alone.
func (r *Rig) AdvanceUnswept(ctx context.Context, d time.Duration) error {
	return r.advance(ctx, d, false)
}

func (r *Rig) advance(ctx context.Context, d time.Duration, ticking bool) (failures error) {
	for end := r.Now().Add(d); ; {
		// A tick at the very end belongs to the time that follows.
		if now := r.Now(); ticking && !now.Before(r.nextTick) && now.Before(end) {
			tick := r.nextTick.Add(now.Sub(r.nextTick).Truncate(time.Minute))
			r.nextTick = tick.Add(time.Minute)
			_, err := r.Dispatch(ctx, Schedule(tick))
			failures = errors.Join(failures, err)
		}
		if err := r.Drain(ctx); err != nil || !r.Now().Before(end) {
			return errors.Join(failures, err)
		}
		wait := end.Sub(r.Now())
		for _, q := range []*queue.Memory{r.Events, r.Sweeps} {
			if due, ok := q.NextDue(); ok {
				wait = min(wait, due.Sub(r.Now()))
			}
		}
		if ticking {
			wait = min(wait, r.nextTick.Sub(r.Now()))
		}
		if r.options.RealTime {
			wait = min(wait, realTimePoll)
		}
		if err := r.sleep(ctx, max(wait, 0)); err != nil {
			return errors.Join(failures, err)
		}
	}
}

func (r *Rig) sleep(ctx context.Context, d time.Duration) error {
	if r.options.RealTime {
		time.Sleep(d)
	} else {
		r.Clock.Advance(d)
	}
	return ctx.Err()
}

// stream holds the names of the binding items that were written, as the mapping's filter passes them.
type stream struct {
	mu    sync.Mutex
	names []string
}

func (s *stream) add(keys []table.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if key.Partition == wiring.BindingPartition {
			s.names = append(s.names, key.Sort)
		}
	}
}

func (s *stream) take() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names, s.names = s.names, nil
	return names
}
