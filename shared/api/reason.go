package api

// Reason is a stable code for programs to match on. docs/reasons.md gives the fix for each.
type Reason string

// Why a target that is no longer listed stays. Each is also the reason of a state.
const (
	SourceFailed           Reason = "SourceFailed"
	SourceNotFound         Reason = "SourceNotFound"
	Lingering              Reason = "Lingering"
	SourceEmpty            Reason = "SourceEmpty"
	ShrinkLimit            Reason = "ShrinkLimit"
	WaitingForHealthy      Reason = "WaitingForHealthy"
	WaitingForRoom         Reason = "WaitingForRoom"
	WaitingForRegistration Reason = "WaitingForRegistration"
	WaitingForDestination  Reason = "WaitingForDestination"
	StillInUse             Reason = "StillInUse"
)

// Other reasons of a state.
const (
	InvalidBinding       Reason = "InvalidBinding"
	NewerFormat          Reason = "NewerFormat"
	StoreFailed          Reason = "StoreFailed"
	LedgerFull           Reason = "LedgerFull"
	DestinationNotFound  Reason = "DestinationNotFound"
	DestinationFailed    Reason = "DestinationFailed"
	DestinationFull      Reason = "DestinationFull"
	DuplicateDestination Reason = "DuplicateDestination"
	TargetRefused        Reason = "TargetRefused"
	PolicyConflict       Reason = "PolicyConflict"
	Contested            Reason = "Contested"
	NoHealthyTargets     Reason = "NoHealthyTargets"
	WaitingForDrain      Reason = "WaitingForDrain"
	Retrying             Reason = "Retrying"
	AwaitingPass         Reason = "AwaitingPass"
	ChangesPending       Reason = "ChangesPending"
	PausedByUser         Reason = "PausedByUser"
	ChecksStopped        Reason = "ChecksStopped"
)

// Warnings.
const (
	NotOwned       Reason = "NotOwned"
	Flapping       Reason = "Flapping"
	NoEndpoints    Reason = "NoEndpoints"
	SweepStretched Reason = "SweepStretched"
)

// Why an endpoint is skipped, beside TargetRefused, DestinationFull and WaitingForDrain.
const (
	Excluded     Reason = "Excluded"
	NoUsableForm Reason = "NoUsableForm"
)

// Why a change is made.
const (
	Listed             Reason = "Listed"
	Repair             Reason = "Repair"
	NoLongerListed     Reason = "NoLongerListed"
	Stopping           Reason = "Stopping"
	EditedOut          Reason = "EditedOut"
	MakingRoom         Reason = "MakingRoom"
	ForeignRemoved     Reason = "ForeignRemoved"
	DestinationRemoved Reason = "DestinationRemoved"
	BindingDeleted     Reason = "BindingDeleted"
)
