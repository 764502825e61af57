package admin

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/targetsync/targetsync/internal/backoff"
	"github.com/targetsync/targetsync/internal/queue"
	"github.com/targetsync/targetsync/shared/api"
	"github.com/targetsync/targetsync/shared/internal/pass"
	"github.com/targetsync/targetsync/shared/internal/store"
)

// ELB allows an account about 40 calls at once and 10 a second, shared with every other tool there.
// A request leaves some of the first, and half of the second.
const (
	burstCalls = 32
	callGap    = 200 * time.Millisecond
	// changeCalls is what a destination costs when it is new or has work: find, read twice, write.
	changeCalls = 4
)

const (
	// passTime is the least time that a pass is worth starting with.
	passTime = 20 * time.Second
	// replyTime is kept back from passes, for queueing and answering.
	replyTime = 5 * time.Second
	// retryAfter is when a pass that met a passing fault is run again.
	retryAfter = 5 * time.Second
)

func timeForPass(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return !limited || time.Until(deadline) > passTime
}

// early returns a context that ends margin before ctx must.
func early(ctx context.Context, margin time.Duration) (context.Context, context.CancelFunc) {
	if deadline, limited := ctx.Deadline(); limited {
		return context.WithDeadline(ctx, deadline.Add(-margin))
	}
	return context.WithCancel(ctx)
}

// job is a binding that needs a pass, and about how many ELB calls that takes.
type job struct {
	name  string
	calls int
}

// check is the job of a binding that is expected to have little to do.
func check(r store.Record) job { return job{r.Name, max(len(r.State.Destinations), 1)} }

// change is the job of a binding that was just stored or deleted.
func change(name string, destinations int) job { return job{name, changeCalls * max(destinations, 1)} }

func (s *Service) jobs(ctx context.Context, req api.Request) ([]job, error) {
	var jobs []job
	for record, err := range s.selected(ctx, req) {
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, check(record))
	}
	return jobs, nil
}

// burst returns how many of the jobs may run at once, which is at least one, and their calls.
func burst(jobs []job) (n, calls int) {
	for n < len(jobs) && (n == 0 || calls+jobs[n].calls <= burstCalls) {
		n, calls = n+1, calls+jobs[n].calls
	}
	return n, calls
}

// inTurn yields the jobs in bursts. It waits after each but the last, for as long as its calls
// take at the ELB rate. The caller must look at ctx.Err, which ends it early.
func (s *Service) inTurn(ctx context.Context, jobs []job) iter.Seq[[]job] {
	return func(yield func([]job) bool) {
		for len(jobs) > 0 && ctx.Err() == nil {
			began := s.Now()
			n, calls := burst(jobs)
			if !yield(jobs[:n]) {
				return
			}
			if jobs = jobs[n:]; len(jobs) > 0 {
				s.sleep(ctx, time.Duration(min(calls, burstCalls))*callGap-s.Now().Sub(began))
			}
		}
	}
}

func (s *Service) sleep(ctx context.Context, d time.Duration) {
	if s.Sleep != nil {
		_ = s.Sleep(ctx, max(d, 0)) // Its error is ctx's.
		return
	}
	backoff.Sleep(ctx, d)
}

// paged calls visit for bursts of jobs until its page is full, and returns where the next starts.
func (s *Service) paged(ctx context.Context, jobs []job, visit func([]job) api.Response) (resp api.Response, _ error) {
	page := s.newPage()
	for batch := range s.inTurn(ctx, jobs) {
		if page.full(ctx) {
			resp.Next = page.last
			break
		}
		part := visit(batch)
		resp.Append(part)
		page.add(batch[len(batch)-1].name, part)
	}
	return resp, ctx.Err()
}

// pageOfJobs is paged over a request's bindings. It stops one short of a read of the table, so that
// one read both fills the page and shows whether there is more.
func (s *Service) pageOfJobs(ctx context.Context, req api.Request, visit func([]job, map[string]store.Record) api.Response) (api.Response, error) {
	var jobs []job
	records, more := map[string]store.Record{}, false
	for record, err := range s.selected(ctx, req) {
		if err != nil {
			return api.Response{}, err
		}
		if more = len(jobs) == recordsAtOnce-1; more {
			break
		}
		jobs, records[record.Name] = append(jobs, check(record)), record
	}
	resp, err := s.paged(ctx, jobs, func(batch []job) api.Response { return visit(batch, records) })
	if resp.Next == "" && more {
		resp.Next = jobs[len(jobs)-1].name
	}
	return resp, err
}

// settle gives every job its pass: the first burst now, and the rest through the queue or, where
// there is none, in turn.
func (s *Service) settle(ctx context.Context, req api.Request, jobs []job) (resp api.Response, _ error) {
	if s.Sweeps == nil {
		for batch := range s.inTurn(ctx, jobs) {
			resp.Append(s.run(ctx, req, batch))
		}
		return resp, ctx.Err()
	}
	direct, _ := burst(jobs)
	if req.Backlog > 0 || !timeForPass(ctx) {
		direct = 0
	}
	resp, err := s.enqueue(ctx, string(req.Action), jobs[direct:], req.Backlog)
	if err != nil {
		return resp, fmt.Errorf("the %s is stored, but its passes were not all queued, so they wait for the sweep: %w", req.Action, err)
	}
	if len(resp.Queued) > 0 {
		for record, err := range s.records(ctx, resp.Queued, "") {
			if err != nil {
				return resp, err
			}
			resp.Bindings = append(resp.Bindings, s.brief(record))
		}
	}
	resp.Append(s.run(ctx, req, jobs[:direct]))
	return resp, nil
}

// brief stands for a pass that has not run. It leaves out the last pass's changes, which would
// read as this request's.
func (s *Service) brief(r store.Record) api.BindingStatus {
	status := s.statusOf(r)
	status.Sources, status.Destinations = []api.SourceStatus{}, []api.DestinationStatus{}
	if !r.Exists() {
		status.Condition = api.Condition{State: api.Deleted}
	}
	return status
}

// enqueue spreads passes over time, at the ELB rate if SQS's longest delay allows it.
func (s *Service) enqueue(ctx context.Context, cause string, jobs []job, backlog int) (resp api.Response, _ error) {
	if len(jobs) == 0 {
		return resp, nil
	}
	now, calls := s.Now(), backlog*changeCalls
	messages := make([]queue.Delayed, len(jobs))
	for i, j := range jobs {
		// Wrapping round keeps a longer list even, where cutting it would pile the rest on one second.
		delay := time.Duration(calls) * callGap % queue.MaxDelay
		messages[i] = queue.Delayed{Message: queue.Message{Binding: j.name, Cause: cause, At: now}, Delay: delay}
		resp.Queued, calls = append(resp.Queued, j.name), calls+j.calls
	}
	return resp, s.Sweeps.Send(ctx, messages...)
}

// run runs passes now, and queues a follow-up for each that asks for one.
func (s *Service) run(ctx context.Context, req api.Request, jobs []job) (resp api.Response) {
	if len(jobs) == 0 {
		return resp
	}
	cause := string(req.Action)
	if req.Force {
		cause += " --force"
	}
	requests := make([]pass.Request, len(jobs))
	for i, j := range jobs {
		requests[i] = pass.Request{Binding: j.name, Cause: cause, Force: req.Force, Manual: true}
	}
	passCtx, cancel := early(ctx, replyTime)
	defer cancel()
	var followUps []queue.Delayed
	for i, result := range s.Runner.Run(passCtx, requests...) {
		if result.Unknown {
			// It existed a moment ago, so another pass has finished its delete.
			result.Status.State = api.Deleted
		}
		resp.Bindings = append(resp.Bindings, result.Status)
		at := result.RecheckAt
		if retry := s.Now().Add(retryAfter); result.Err != nil && (at.IsZero() || retry.Before(at)) {
			at = retry
		}
		if !at.IsZero() {
			followUps = append(followUps, queue.Delayed{Message: queue.Message{Binding: jobs[i].name, Cause: "follow-up", At: at}, Delay: at.Sub(s.Now())})
		}
	}
	if s.Events != nil && len(followUps) > 0 {
		if err := s.Events.Send(ctx, followUps...); err != nil {
			s.Log.WarnContext(ctx, "follow-ups wait for the sweep", "error", err)
		}
	}
	return resp
}

func (s *Service) resync(ctx context.Context, req api.Request) (api.Response, error) {
	jobs, err := s.jobs(ctx, req)
	switch {
	case err != nil:
		return api.Response{}, err
	case s.Sweeps == nil:
		return s.settle(ctx, api.Request{Action: api.ActionSync}, jobs)
	}
	return s.enqueue(ctx, "resync", jobs, 0)
}

func (s *Service) sync(ctx context.Context, req api.Request) (api.Response, error) {
	// A queued pass cannot be forced: it might run twice, or against holds that came later.
	if req.Force || s.Sweeps == nil {
		return s.pageOfJobs(ctx, req, func(batch []job, _ map[string]store.Record) api.Response {
			return s.run(ctx, req, batch)
		})
	}
	jobs, err := s.jobs(ctx, req)
	if err != nil {
		return api.Response{}, err
	}
	return s.settle(ctx, req, jobs)
}
