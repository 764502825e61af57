package table

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Memory is a Table for the demo and for tests. It refuses what DynamoDB would refuse and, like
// DynamoDB, goes on returning an expired item until it is deleted.
type Memory struct {
	mu         sync.RWMutex
	partitions map[string]map[string]Item
}

// NewMemory returns an empty table.
func NewMemory() *Memory { return &Memory{partitions: map[string]map[string]Item{}} }

// Get implements Table.
func (m *Memory) Get(ctx context.Context, keys ...Key) (map[Key]Item, error) {
	if err := cmp.Or(checkAll(nil, keys), ctx.Err()); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	found := make(map[Key]Item, len(keys))
	for _, key := range keys {
		if item, ok := m.partitions[key.Partition][key.Sort]; ok {
			found[key] = item.clone()
		}
	}
	return found, nil
}

// Query implements Table.
func (m *Memory) Query(ctx context.Context, partition string, page Page) ([]Item, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	var items []Item
	for sort, item := range m.partitions[partition] {
		if sort > page.After {
			items = append(items, item.clone())
		}
	}
	slices.SortFunc(items, byKey)
	if page.Limit > 0 && len(items) > page.Limit {
		items = items[:page.Limit]
	}
	return items, nil
}

// Put implements Table.
func (m *Memory) Put(ctx context.Context, item Item, cond Condition) error {
	if err := cmp.Or(item.check(), ctx.Err()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	old, exists := m.partitions[item.Partition][item.Sort]
	repeated := item.Version != "" && item.Version == old.Version
	if !repeated && !cond.holds(old, exists) {
		return ErrConflict
	}
	m.store(item.asStored())
	return nil
}

// Delete implements Table.
func (m *Memory) Delete(ctx context.Context, key Key, cond Condition) error {
	if err := cmp.Or(key.check(), ctx.Err()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, exists := m.partitions[key.Partition][key.Sort]; exists && !cond.holds(old, exists) {
		return ErrConflict
	}
	m.remove(key)
	return nil
}

// Write implements Table.
func (m *Memory) Write(ctx context.Context, puts []Item, deletes []Key) error {
	if err := cmp.Or(checkAll(puts, deletes), ctx.Err()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, item := range puts {
		m.store(item.asStored())
	}
	for _, key := range deletes {
		m.remove(key)
	}
	return nil
}

// Seed stores items exactly as given, Malformed included, as another writer might have left them.
func (m *Memory) Seed(items ...Item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, item := range items {
		m.store(item.clone())
	}
}

// Items returns every item, in key order.
func (m *Memory) Items() []Item {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var items []Item
	for _, partition := range m.partitions {
		for _, item := range partition {
			items = append(items, item.clone())
		}
	}
	slices.SortFunc(items, byKey)
	return items
}

// DeleteExpired does the work of DynamoDB's time to live, and returns how many items went.
func (m *Memory) DeleteExpired(now time.Time) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	deleted := 0
	for _, partition := range m.partitions {
		for _, item := range partition {
			if item.expiredBy(now) {
				m.remove(item.Key)
				deleted++
			}
		}
	}
	return deleted
}

func (m *Memory) store(item Item) {
	if m.partitions[item.Partition] == nil {
		m.partitions[item.Partition] = map[string]Item{}
	}
	m.partitions[item.Partition][item.Sort] = item
}

func (m *Memory) remove(key Key) {
	delete(m.partitions[key.Partition], key.Sort)
	if len(m.partitions[key.Partition]) == 0 {
		delete(m.partitions, key.Partition)
	}
}

func (c Condition) holds(old Item, exists bool) bool {
	switch {
	case !c.Guarded, old.expiredBy(c.OrExpiredBy):
		return true
	case c.Version == "":
		return !exists
	}
	return old.Version == c.Version
}

func (it Item) expiredBy(t time.Time) bool { return !it.ExpiresAt.IsZero() && it.ExpiresAt.Before(t) }

func (it Item) clone() Item {
	it.Packed = append([]byte(nil), it.Packed...)
	return it
}

// asStored is the item as DynamoDB would give it back.
func (it Item) asStored() Item {
	it.Malformed = ""
	if !it.ExpiresAt.IsZero() {
		it.ExpiresAt = time.Unix(ceilSeconds(it.ExpiresAt), 0).UTC()
	}
	return it.clone()
}

func byKey(a, b Item) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Sort, b.Sort))
}
