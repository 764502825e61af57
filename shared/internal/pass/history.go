package pass

import (
	"context"
	"log/slog"

	"github.com/targetsync/targetsync/internal/trim"
	"github.com/targetsync/targetsync/shared/api"
)

const maxHistoryChanges = 500

// historyEntry describes the pass, and says whether anything happened that is worth an entry.
// The state is news only if it was stored.
func (p *pass) historyEntry(result Result, stored bool) (api.HistoryEntry, bool) {
	entry := api.HistoryEntry{Time: p.now(), Cause: p.Cause, Edited: p.edited, Condition: result.Status.Condition}
	if !result.Observing {
		for _, d := range result.Status.Destinations {
			for _, change := range d.Changes {
				entry.Changes = append(entry.Changes, api.DestinationChange{Destination: d.Name, Change: change})
			}
		}
	}
	entry.Omitted = trim.List(&entry.Changes, maxHistoryChanges)
	return entry, len(entry.Changes) > 0 || p.edited || (stored && p.stateChanged(result))
}

func (p *pass) stateChanged(result Result) bool {
	earlier := p.record.State.Status
	return earlier.State != result.Status.State || earlier.Reason != result.Status.Reason
}

// logChanges runs before the ledger is written, so that a crash cannot lose the record of a call.
func (v *visit) logChanges(changes []api.Change) {
	for _, change := range changes {
		v.log.Info("target changed", "destination", v.Ref.ShortName(), "operation", change.Operation,
			"target", change.Target, "reason", change.Reason, "detail", change.Message)
	}
}

// logResult keeps passes with nothing to say out of the logs, which are billed by the byte.
func (p *pass) logResult(ctx context.Context, result Result) {
	level := slog.LevelDebug
	switch changed := p.stateChanged(result); {
	case changed && result.Status.State == api.Degraded:
		level = slog.LevelWarn
	case changed || p.edited || result.Err != nil:
		level = slog.LevelInfo
	}
	attrs := []slog.Attr{slog.String("state", string(result.Status.State)), slog.Int("wanted", result.Status.Wanted), slog.Int("healthy", result.Status.Healthy)}
	if result.Status.Reason != "" {
		attrs = append(attrs, slog.String("reason", string(result.Status.Reason)), slog.String("detail", result.Status.Message))
	}
	if result.Err != nil {
		attrs = append(attrs, slog.String("error", result.Err.Error()))
	}
	p.log.LogAttrs(ctx, level, "pass ended", attrs...)
}
