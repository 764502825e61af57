// Package binding reads, checks and writes bindings: which sources feed which destinations, and
// under what policy.
package binding

import (
	"net/netip"
	"time"

	"github.com/targetsync/targetsync/shared/internal/access"
	"github.com/targetsync/targetsync/shared/internal/source"
)

// Binding is valid and in canonical form, with its defaults filled in.
type Binding struct {
	Name         string
	Owner        string
	Sources      []Source
	Destinations []Destination
	Policy       Policy
}

// Source is one entry of sources.
type Source struct {
	// ID is the id that the user gave, if any.
	ID       string
	Kind     source.Kind
	Settings source.Settings
	Access   access.Access
}

// Identity is what ledgers know the source by. It is unique within a binding.
func (s Source) Identity() string {
	if s.ID != "" {
		return s.ID
	}
	return s.Selection()
}

// Selection names the settings that choose the source's endpoints.
func (s Source) Selection() string {
	selection := s.Kind.Key + ":" + s.Settings.Identity()
	if s.Access.Region != "" {
		selection += "@" + s.Access.Region
	}
	return selection
}

// Destination is one entry of destinations. Exactly one of the first two fields is set.
type Destination struct {
	// TargetGroup is a name or an ARN.
	TargetGroup         string
	ClassicLoadBalancer string
	Port                source.Port
	// Access has the ARN's Region where TargetGroup is an ARN.
	Access access.Access
}

// Policy is how careful a binding is.
type Policy struct {
	Mode    Mode
	Foreign Foreign
	// MaxShrink is a percentage, from 0 to 100.
	MaxShrink      int
	AllowEmpty     bool
	WaitForHealthy WaitForHealthy
	OnDelete       OnDelete
	Exclude        Exclusions
	Interval       time.Duration
}

// DefaultPolicy is the policy of a binding that sets none.
func DefaultPolicy() Policy {
	return Policy{
		Mode: ModeSync, Foreign: ForeignIgnore, MaxShrink: 50,
		WaitForHealthy: WaitOnEdit, OnDelete: OnDeleteDeregister, Interval: time.Minute,
	}
}

// Exclusions are what no source may supply. A single address is a prefix of full length.
type Exclusions struct {
	Prefixes  []netip.Prefix
	Instances []string
}

// Mode says whether a binding writes to ELB.
type Mode string

// The modes.
const (
	ModeSync    Mode = "sync"
	ModeObserve Mode = "observe"
)

// Foreign says what happens to targets that something else registered.
type Foreign string

// The choices for foreign targets.
const (
	ForeignIgnore Foreign = "ignore"
	ForeignAdopt  Foreign = "adopt"
	ForeignRemove Foreign = "remove"
)

// WaitForHealthy says when an old target waits for its replacement.
type WaitForHealthy string

// The choices for waiting.
const (
	WaitOnEdit WaitForHealthy = "onEdit"
	WaitAlways WaitForHealthy = "always"
	WaitNever  WaitForHealthy = "never"
)

// OnDelete says what happens to a deleted binding's targets.
type OnDelete string

// The choices on delete.
const (
	OnDeleteDeregister OnDelete = "deregister"
	OnDeleteKeep       OnDelete = "keep"
)
