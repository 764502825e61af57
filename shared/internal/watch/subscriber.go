package watch

import "time"

// passTime is how long a queued pass is given to store its digest.
const passTime = 5 * time.Second

// subscriber is what one binding knows of one read.
type subscriber struct {
	// known is the digest that needs no pass: the one stored, or one reported since.
	known  string
	stored string

	reported   string
	reportedAt time.Time
	// repeated is set once the same digest has been reported twice running.
	repeated bool
}

func newSubscriber(stored string) *subscriber { return &subscriber{known: stored, stored: stored} }

func (s *subscriber) report(digest string, now time.Time) {
	s.repeated = digest == s.reported && !s.reportedAt.IsZero()
	s.known, s.reported, s.reportedAt = digest, digest, now
}

// reconsider takes in the stored digest, and reports whether to compare with it afresh. A pass
// reads for itself, so it may have acted on something that came and went between the watcher's
// reads, or on an old answer from another cache. If it goes on disagreeing, the sweep has it.
func (s *subscriber) reconsider(stored string, now time.Time) bool {
	if stored != s.known && now.Sub(s.reportedAt) < passTime {
		return false
	}
	again := stored != s.known && (stored != s.stored || !s.repeated)
	s.stored = stored
	if again {
		s.known = stored
	}
	return again
}
