package store

import (
	"context"
	"errors"
	"time"

	"github.com/targetsync/targetsync/internal/table"
)

// ErrLeaseHeld means that another holder has the lease.
var ErrLeaseHeld = errors.New("another pass holds the lease")

// Lease is the right to work on something until a time. It ends by that time, not by the
// table's time to live, which can lag by days.
type Lease struct {
	Name  string
	Until time.Time
	token string
}

func leaseKey(name string) table.Key { return table.Key{Partition: "LEASE#" + name, Sort: only} }

// Acquire takes a lease that is free or has ended, or returns ErrLeaseHeld.
func (s *Store) Acquire(ctx context.Context, name string, now time.Time, length time.Duration) (Lease, error) {
	return s.Renew(ctx, Lease{Name: name, token: newToken()}, now, length)
}

// Take takes a lease whoever holds it, and that holder's next Renew fails. The two overlap until
// then, so it is only for work that is safe to do twice.
func (s *Store) Take(ctx context.Context, name string, now time.Time, length time.Duration) (Lease, error) {
	return s.putLease(ctx, Lease{Name: name, Until: now.Add(length), token: newToken()}, table.Condition{})
}

// Renew extends a lease, or returns ErrLeaseHeld if it has passed to another holder.
func (s *Store) Renew(ctx context.Context, lease Lease, now time.Time, length time.Duration) (Lease, error) {
	lease.Until = now.Add(length)
	return s.putLease(ctx, lease, table.Condition{Guarded: true, OrExpiredBy: now})
}

func (s *Store) putLease(ctx context.Context, lease Lease, cond table.Condition) (Lease, error) {
	// The table keeps whole seconds, so round the way that never lets two holders overlap.
	stored := lease.Until.Truncate(time.Second).Add(time.Second)
	item := table.Item{Key: leaseKey(lease.Name), Format: Format, Version: lease.token, ExpiresAt: stored}
	err := s.table.Put(ctx, item, cond)
	if errors.Is(err, table.ErrConflict) {
		err = ErrLeaseHeld
	}
	return lease, err
}

// Release frees a lease. It leaves alone one that has passed to another holder.
func (s *Store) Release(ctx context.Context, lease Lease) error {
	err := s.table.Delete(ctx, leaseKey(lease.Name), table.IfVersion(lease.token))
	if errors.Is(err, table.ErrConflict) {
		return nil
	}
	return err
}
