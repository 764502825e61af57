package store

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/shared/api"
)

const historyLife = 30 * 24 * time.Hour

// historySequence keeps the order of entries that one process adds at the same instant.
var historySequence atomic.Uint32

func historyPartition(name string) string { return "HISTORY#" + name }

// AddHistory records a pass. The entry outlasts the binding, and expires after 30 days.
func (s *Store) AddHistory(ctx context.Context, name string, entry api.HistoryEntry) error {
	token := newToken()
	// The numbers count down, so that the newest entry comes first.
	sort := fmt.Sprintf("%019d-%08x-%s", math.MaxInt64-entry.Time.UnixNano(), ^historySequence.Add(1), token)
	item, err := encode(table.Key{Partition: historyPartition(name), Sort: sort}, token, entry)
	if err != nil {
		return err
	}
	item.ExpiresAt = entry.Time.Add(historyLife)
	return s.table.Put(ctx, item, table.Condition{})
}

// History returns a binding's latest entries, newest first.
func (s *Store) History(ctx context.Context, name string, limit int) ([]api.HistoryEntry, error) {
	items, err := s.table.Query(ctx, historyPartition(name), table.Page{Limit: limit})
	if err != nil {
		return nil, err
	}
	entries := make([]api.HistoryEntry, len(items))
	for i, item := range items {
		if entries[i], err = decode[api.HistoryEntry](item); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
