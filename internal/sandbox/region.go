package sandbox

import "sync"

// Region holds the built-in resources of one account in one Region.
type Region struct {
	world *World
	scope Scope

	mu        sync.Mutex
	instances map[string]Instance
}

func newRegion(w *World, scope Scope) *Region {
	return &Region{world: w, scope: scope, instances: map[string]Instance{}}
}
