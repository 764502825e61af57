// Package rig is the whole stack in one process: the real handlers, wired as the stack wires them,
// on the sandbox, a table and queues in memory, and a clock that moves when told to. It is for
// scenario tests, benchmarks and the demo.
//
//	r := rig.New(rig.Options{})
//	defer r.Close()
//	group := r.CreateGroup(sandbox.Group{Name: "orders"})
//	r.DNS.SetAddresses("db.example.com", 5*time.Second, "10.0.1.10")
//	r.Apply(ctx, yaml)
//	r.Deliver(ctx, rig.Failover("orders-db"))
//	r.Advance(ctx, time.Minute)
//
// Nothing runs in the background, but for the watcher under RealTime. Mount the services that a
// source needs on World.
package rig

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/targetsync/targetsync/internal/queue"
	"github.com/targetsync/targetsync/internal/sandbox"
	"github.com/targetsync/targetsync/internal/sandbox/dnsserver"
	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/internal/table/tabletest"
	"github.com/targetsync/targetsync/internal/wiring"
	"github.com/targetsync/targetsync/shared/api"
	"github.com/targetsync/targetsync/shared/dispatch"
	"github.com/targetsync/targetsync/shared/engine"
)

// The stack's names.
const (
	AdminFunction = wiring.DefaultName + "-admin"
	WatchFunction = wiring.DefaultName + "-watch"
	// OwnRole is the role whose calls dispatch takes for the stack's own.
	OwnRole = "arn:aws:iam::111122223333:role/targetsync-reconcile-us-east-1"
)

const (
	visibility   = 6 * time.Minute
	adminTimeout = 2 * time.Minute
	watchTimeout = 90 * time.Second
)

// Options vary the rig. The zero value is the usual one.
type Options struct {
	// Loopback serves the sandbox on a socket, at AWS.BaseEndpoint.
	Loopback bool
	// RealTime uses the runtime's clock, which testing/synctest can fake, in place of Clock. Only
	// then does the schedule start the watcher, whose timers are the runtime's.
	RealTime bool
	// NoStream loses the events of the table's stream.
	NoStream bool
}

// Rig is one stack in one world. Drive it with Advance, Drain and Deliver from one goroutine.
type Rig struct {
	*sandbox.World
	// Clock is nil under RealTime.
	Clock *sandbox.Clock
	DNS   *dnsserver.Server
	AWS   aws.Config
	// Table is the table as the functions see it: counted, hooked and streamed. Items is the same
	// table with none of that.
	Table          table.Table
	Items          *table.Memory
	TableCalls     tabletest.Counter
	Events, Sweeps *queue.Memory
	// Engine serves as the admin, reconcile and watch functions.
	Engine     *engine.Engine
	Dispatcher *dispatch.Dispatcher

	options       Options
	logs, metrics buffer
	tableHook     atomic.Pointer[tabletest.Hook]
	stream        stream
	nextTick      time.Time
	stop          func()
}

// New returns a stack with no bindings. Its first tick is due at once.
func New(options Options) *Rig {
	r := &Rig{options: options, DNS: dnsserver.New(), Items: table.NewMemory()}
	now := time.Now
	if !options.RealTime {
		r.Clock = sandbox.NewClock()
		now = r.Clock.Now
	}
	r.World, r.nextTick = sandbox.New(now), now()
	stopWorld := r.World.Close
	if r.AWS = r.Config(); options.Loopback {
		r.AWS, stopWorld = r.Listen()
	}
	r.Table = tabletest.Observe(r.Items, r.onTable)
	queues := queue.MemoryConfig{Now: now, Visibility: visibility, MaxReceives: queue.MaxReceives}
	r.Events, r.Sweeps = queue.NewMemory(queues), queue.NewMemory(queues)
	r.Restart()

	alive, cancel := context.WithCancel(context.Background())
	r.stop = func() {
		cancel()
		r.WaitForEvents()
		stopWorld()
		r.DNS.Close()
	}
	r.PutFunction(sandbox.Function{Name: AdminFunction, Timeout: adminTimeout, Handler: func(ctx context.Context, payload []byte) ([]byte, error) {
		return r.Engine.Invoke(ctx, payload)
	}})
	r.PutFunction(sandbox.Function{Name: WatchFunction, Timeout: watchTimeout, Handler: func(ctx context.Context, _ []byte) ([]byte, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(alive, cancel)()
		return []byte("null"), r.Engine.Watch(ctx)
	}})
	return r
}

// Close stops the watcher and the sandbox.
func (r *Rig) Close() { r.stop() }

// EngineConfig is what Engine was made from, for a second process on the same stack.
func (r *Rig) EngineConfig() engine.Config {
	return engine.Config{
		AWS: r.AWS, Table: r.Table, Events: r.Events, Sweeps: r.Sweeps,
		Resolvers: []string{dnsserver.InMemory}, Dial: r.DNS.Dial,
		Metrics: &r.metrics, Log: slog.New(slog.NewJSONHandler(&r.logs, nil)), Now: r.Now, Sleep: r.sleep,
	}
}

// Restart gives every function a cold start.
func (r *Rig) Restart() {
	cfg := r.EngineConfig()
	r.Engine = engine.New(cfg)
	dispatching := dispatch.Config{
		AWS: r.AWS, Table: r.Table, Events: r.Events, Sweeps: r.Sweeps, OwnRoles: []string{OwnRole},
		Metrics: cfg.Metrics, Log: cfg.Log, Now: cfg.Now,
	}
	if r.options.RealTime {
		dispatching.WatchFunction = WatchFunction
	}
	r.Dispatcher = dispatch.New(dispatching)
}

// Admin sends any request to the admin function.
func (r *Rig) Admin(ctx context.Context, req api.Request) (api.Response, error) {
	return r.Engine.Admin(ctx, req)
}

// Apply stores bindings, each given as YAML or JSON, and runs their first passes.
func (r *Rig) Apply(ctx context.Context, specs ...string) (api.Response, error) {
	return r.Admin(ctx, api.Request{Action: api.ActionApply, Specs: Specs(specs...)})
}

// Specs turns YAML or JSON into a request's Specs.
func Specs(texts ...string) []json.RawMessage {
	specs := make([]json.RawMessage, len(texts))
	for i, text := range texts {
		specs[i] = encode(text)
	}
	return specs
}

// Status returns one binding's stored status.
func (r *Rig) Status(ctx context.Context, name string) (api.BindingStatus, error) {
	resp, err := r.Admin(ctx, api.Request{Action: api.ActionStatus, Bindings: []string{name}})
	if err != nil {
		return api.BindingStatus{}, err
	}
	return resp.Bindings[0], nil
}

// HookTable puts hook in the way of every call to Table, in place of any other. nil removes it.
func (r *Rig) HookTable(hook tabletest.Hook) { r.tableHook.Store(&hook) }

func (r *Rig) onTable(ctx context.Context, call tabletest.Call, apply func() error) error {
	streamed := func() error {
		err := apply()
		if err == nil && call.Writes() && !r.options.NoStream {
			r.stream.add(call.Keys)
		}
		return err
	}
	return r.TableCalls.Count(ctx, call, func() error {
		if hook := r.tableHook.Load(); hook != nil && *hook != nil {
			return (*hook)(ctx, call, streamed)
		}
		return streamed()
	})
}
