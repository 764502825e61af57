// Package pass brings bindings' destinations into step with their sources: read, plan, and act.
//
// A pass first looks at each destination with no lease. Only if the plan has work does it take the
// destination's lease, read again, plan again and act. Four rules keep a slow, frozen or crashed
// pass from doing harm:
//
//   - A destination is in the binding's state before any claim is in its ledger, and a claim is in
//     the ledger before its target is registered. So a delete can always find every target.
//   - Under the lease, the binding is read again. If it was edited, paused or deleted, the pass
//     starts over.
//   - Ledgers are read before sources. If the binding has written to a ledger since, another pass
//     has seen the sources later than this one, and they are read again.
//   - A conditional ledger write comes before the first ELB call, and no call is sent in the last
//     part of the lease.
package pass

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/targetsync/targetsync/shared/api"
	"github.com/targetsync/targetsync/shared/internal/binding"
	"github.com/targetsync/targetsync/shared/internal/destination"
	"github.com/targetsync/targetsync/shared/internal/source"
	"github.com/targetsync/targetsync/shared/internal/store"
)

const (
	defaultReadTimeout = 10 * time.Second
	defaultLeaseWait   = 5 * time.Second
	defaultParallelism = 32
	// recordTime is kept back from a deadline, to write down what was done.
	recordTime = 4 * time.Second
	maxStarts  = 4
)

// Runner runs passes. It is safe for concurrent use.
type Runner struct {
	Store        *store.Store
	Parser       binding.Parser
	Destinations destination.Directory
	// Env is where sources are read. Its Now is the runner's clock.
	Env source.Env
	Log *slog.Logger
	// ReadTimeout bounds one read of a source or destination. The default is 10 seconds.
	ReadTimeout time.Duration
	// LeaseWait is how long to wait for another pass's lease. The default is 5 seconds.
	LeaseWait time.Duration
	// Parallelism is how many bindings, and how many of a binding's sources or destinations, are
	// worked on at once. The default is 32.
	Parallelism int
}

// Request asks for one pass.
type Request struct {
	Binding string
	// Cause is what prompted the pass, for the history and the logs.
	Cause string
	// Force lifts the holds that a person may lift.
	Force bool
	// Manual is set when a person asked, so refused targets are tried again at once.
	Manual bool
	// Sweep is set when nothing but the interval prompted the pass. SweepEvery is then the longer
	// interval that the sweep really keeps, if it cannot keep the binding's.
	Sweep      bool
	SweepEvery time.Duration
}

// Result is how a pass, or a preview, ended.
type Result struct {
	// Status lists every change in full. Its State is Deleted if the pass finished a delete.
	Status api.BindingStatus
	// Unknown is set if there is no such binding.
	Unknown bool
	// Observing is set if Status's changes were only reported, by a binding in observe mode.
	Observing bool
	// Edited is set if the binding is new, or not as the last pass saw it.
	Edited bool
	// Interval is how often the sweep should visit the binding.
	Interval time.Duration
	// RecheckAt is when another pass could decide differently with no event; zero if never.
	RecheckAt time.Time
	// TTL is the longest that a DNS answer behind the pass may stay cached.
	TTL time.Duration
	// Err is set if something failed that may well work soon, so the pass is worth repeating.
	// What needs a person is only in Status.
	Err error
}

// Proposal is a binding to preview.
type Proposal struct {
	Name string
	// Binding stands in for the stored one, if it is not nil.
	Binding *binding.Binding
	// Deleted previews the stored binding's delete.
	Deleted bool
}

// Run runs one pass for each request, side by side, and returns their results in order. The
// requests must name different bindings. A source that several of them share is read once.
func (r *Runner) Run(ctx context.Context, requests ...Request) []Result {
	jobs := make([]job, len(requests))
	for i, request := range requests {
		jobs[i] = job{Request: request}
	}
	return r.runBatch(ctx, jobs, maxStarts)
}

// Preview gives what Run would do if every call succeeded. It writes nothing anywhere.
func (r *Runner) Preview(ctx context.Context, force bool, proposals ...Proposal) []Result {
	jobs := make([]job, len(proposals))
	for i, proposal := range proposals {
		jobs[i] = job{Request: Request{Binding: proposal.Name, Force: force}, preview: true, proposed: proposal.Binding, proposedDelete: proposal.Deleted}
		if proposal.Binding != nil {
			jobs[i].Binding = proposal.Binding.Name
		}
	}
	return r.runBatch(ctx, jobs, 1)
}

type job struct {
	Request
	preview        bool
	proposed       *binding.Binding
	proposedDelete bool
	// forcedSpec is the binding as it stood when Force was given, for a pass that starts over.
	forcedSpec *string
}

func (r *Runner) runBatch(ctx context.Context, jobs []job, startsLeft int) []Result {
	work, cancel := keepTimeToRecord(ctx)
	defer cancel()
	results := make([]Result, len(jobs))
	records, ledgers, err := r.load(work, jobs)
	if err != nil {
		for i, j := range jobs {
			results[i] = r.failure(j.Binding, err)
		}
		return results
	}
	reads := newReads(r)
	r.each(len(jobs), func(i int) {
		p := newPass(r, jobs[i], records[i], ledgers, reads)
		results[i] = p.run(work)
		if p.superseded.Load() && startsLeft > 1 {
			again := jobs[i]
			again.forcedSpec = cmp.Or(again.forcedSpec, &records[i].Spec)
			earlier := results[i]
			results[i] = r.runBatch(ctx, []job{again}, startsLeft-1)[0]
			results[i].include(earlier)
		}
	})
	return results
}

// load reads the bindings, then their ledgers: two calls for a batch.
func (r *Runner) load(ctx context.Context, jobs []job) ([]store.Record, map[string]store.StoredLedger, error) {
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.Binding
	}
	records, err := r.Store.Load(ctx, names...)
	if err != nil {
		return nil, nil, err
	}
	var arns []string
	for _, record := range records {
		for _, d := range record.State.Destinations {
			if d.Info.ARN != "" {
				arns = append(arns, d.Info.ARN)
			}
		}
	}
	ledgers, err := r.Store.Ledgers(ctx, arns...)
	return records, ledgers, err
}

// each calls do(0) to do(n-1), starting them in order, and waits for them all.
func (r *Runner) each(n int, do func(i int)) {
	if n == 1 || r.Parallelism == 1 {
		for i := range n {
			do(i)
		}
		return
	}
	var group errgroup.Group
	group.SetLimit(cmp.Or(r.Parallelism, defaultParallelism))
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}

// now is whole milliseconds of wall time. A monotonic reading would miss the time that a process
// spends frozen.
func (r *Runner) now() time.Time { return r.Env.Now().UTC().Truncate(time.Millisecond) }

func (r *Runner) forRead(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(r.ReadTimeout, defaultReadTimeout))
}

func keepTimeToRecord(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-min(recordTime, time.Until(deadline)/4)))
	}
	return context.WithCancel(ctx)
}

// forRecording outlives ctx, so that a pass that is stopped still writes down what it did.
func forRecording(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), recordTime)
}
