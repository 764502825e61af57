package watch

import (
	"fmt"
	"maps"
	"time"

	"github.com/targetsync/targetsync/shared/internal/source"
)

const (
	// memory is how long an endpoint stays familiar, unless linger is set: linger's own default.
	memory = 10 * time.Minute
	// The gap between passes for a rotating name grows to a quarter of its linger, within these
	// bounds, so that passes see each address again before it would be dropped.
	minQuiet = 5 * time.Second
	maxQuiet = time.Minute
)

// rotation tells a name that shows other parts of the same set from one that has changed. Passes
// for the former are spaced out and not dropped, because a pass gets an answer of its own, which
// may lack the address that prompted it.
type rotation struct {
	seen       map[string]time.Time
	gap        time.Duration
	quietUntil time.Time
}

// familiar records a result, and reports whether its size and every endpoint were seen lately.
// Only a partial or lingering result can be: any other's absent endpoints are no longer registered.
func (r *rotation) familiar(result source.Result, now time.Time) bool {
	if !result.Partial && linger(result) == 0 {
		*r = rotation{}
		return false
	}
	if r.seen == nil {
		r.seen = map[string]time.Time{}
	}
	maps.DeleteFunc(r.seen, func(_ string, at time.Time) bool { return now.Sub(at) >= remembered(result) })
	before := len(r.seen)
	r.seen[fmt.Sprint(len(result.Endpoints), " endpoints, failures: ", len(result.Failed))] = now
	for i := range result.Endpoints {
		r.seen[source.Result{Endpoints: result.Endpoints[i : i+1]}.Digest()] = now
	}
	if len(r.seen) > before {
		r.gap, r.quietUntil = 0, now
		return false
	}
	return true
}

// backOff notes that a familiar result caused a pass.
func (r *rotation) backOff(result source.Result, now time.Time) {
	r.gap = min(max(2*r.gap, 2*minWait), max(remembered(result)/4, minQuiet), maxQuiet)
	r.quietUntil = now.Add(r.gap)
}

func linger(result source.Result) time.Duration {
	if result.Linger == nil {
		return 0
	}
	return time.Duration(*result.Linger)
}

func remembered(result source.Result) time.Duration {
	if set := linger(result); set > 0 {
		return set
	}
	return memory
}
