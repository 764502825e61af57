package pass

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// workspaceTargets is how many targets a batch works on at once. It fits a 128 MB function.
	workspaceTargets = 5000
	// smallVisit is the size up to which a visit never waits.
	smallVisit = 250
	// longestStay bounds what a visit that hangs can cost the large ones behind it.
	longestStay = 3 * time.Second
)

// workspace makes the large visits of a batch take turns, as together they could run the function
// out of memory. Waiting only makes a visit start later, so it cannot change what is decided.
type workspace struct{ free *semaphore.Weighted }

func newWorkspace() workspace { return workspace{semaphore.NewWeighted(workspaceTargets)} }

// enter waits for room for so many targets, or for ctx to end. leave may be called more than once.
func (w workspace) enter(ctx context.Context, targets int) (leave func()) {
	size := int64(min(targets, workspaceTargets))
	if size <= smallVisit || w.free.Acquire(ctx, size) != nil {
		return func() {}
	}
	release := sync.OnceFunc(func() { w.free.Release(size) })
	overstay := time.AfterFunc(longestStay, release)
	return func() {
		overstay.Stop()
		release()
	}
}
