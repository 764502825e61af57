package pass

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkspace(t *testing.T) {
	const patience = time.Minute
	for _, c := range []struct {
		name            string
		first, second   int
		stay, giveUp    time.Duration
		wantSecondWaits time.Duration
	}{
		{"both fit", 2500, 2500, time.Second, patience, 0},
		{"a small visit never waits", 10_000, smallVisit, time.Second, patience, 0},
		{"large visits take turns", 10_000, 1000, time.Second, patience, time.Second},
		{"one that hangs is passed", 5000, 5000, time.Hour, patience, longestStay},
		{"a deadline ends the wait", 5000, 5000, time.Hour, time.Second, time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.giveUp)
				defer cancel()
				w, began := newWorkspace(), time.Now()
				leave := w.enter(ctx, c.first)
				time.AfterFunc(c.stay, leave)
				w.enter(ctx, c.second)()
				if waited := time.Since(began); waited != c.wantSecondWaits {
					t.Errorf("the second visit waited %s, want %s", waited, c.wantSecondWaits)
				}
				if leave(); !w.free.TryAcquire(workspaceTargets) {
					t.Error("some room was never given back")
				}
			})
		})
	}
}
