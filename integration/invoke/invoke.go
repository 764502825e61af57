package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/targetsync/targetsync/integration/scene"
	"github.com/targetsync/targetsync/integration/stack"
	"github.com/targetsync/targetsync/internal/sandbox"
	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/internal/testenv"
	"github.com/targetsync/targetsync/internal/wiring"
	"github.com/targetsync/targetsync/shared/api"
	"github.com/targetsync/targetsync/shared/engine"
)

const (
	watchFunction = wiring.DefaultName + "-watch"
	// The watcher runs until its time is nearly up.
	watchSeconds, otherSeconds = "8", "60"
)

// invoke prints the response to stdout, and all else to stderr. It returns the function's error.
func invoke(t testenv.TB, name string, event []byte) error {
	binary := testenv.Build(t, "./functions/"+name)
	world := sandbox.New(time.Now)
	testenv.Check(t, world.Forward(stack.StartMoto(t).URL, "dynamodb", "sqs"))
	cfg, stop := world.Listen()
	t.Cleanup(stop)
	world.PutFunction(sandbox.Function{Name: watchFunction, Handler: func(context.Context, []byte) ([]byte, error) { return nil, nil }})
	sources := scene.New(t, world)
	bindings := seed(t, sources, cfg)

	timeout := otherSeconds
	if name == "watch" {
		timeout = watchSeconds
	}
	function := testenv.StartFunction(t, binary,
		"AWS_ENDPOINT_URL="+*cfg.BaseEndpoint, "AWS_SECRET_ACCESS_KEY="+sandbox.SecretKey, "AWS_LAMBDA_FUNCTION_TIMEOUT="+timeout,
		wiring.EnvName+"="+wiring.DefaultName, wiring.EnvTable+"="+wiring.DefaultName, wiring.EnvWatchFunction+"="+watchFunction,
		wiring.EnvEventQueue+"="+createQueue(t, cfg, "events"), wiring.EnvSweepQueue+"="+createQueue(t, cfg, "sweep"),
		wiring.EnvOwnRoles+"=arn:aws:iam::"+sandbox.Home.Account+":role/"+wiring.DefaultName+"-reconcile-"+sandbox.Home.Region)
	world.ResetCalls()
	response, err := function.Invoke(t.Context(), keepLocal(t, event, sources.Resolver))

	// The emulator's own lines are not JSON, and say nothing of the function.
	for line := range strings.Lines(function.Output()) {
		if err != nil || json.Valid([]byte(line)) {
			t.Logf("log   %s", strings.TrimSpace(line))
		}
	}
	report(t, world, bindings)
	if failure, ok := errors.AsType[messages.InvokeResponse_Error](err); ok {
		return fmt.Errorf("%s failed with %s: %s", name, failure.Type, failure.Message)
	}
	if err == nil {
		fmt.Printf("%s\n", response)
	}
	return err
}

// seed applies a binding for every kind of source, and then leaves each a target short, so that any
// pass has something to do.
func seed(t testenv.TB, sources *scene.Scene, cfg aws.Config) []scene.Binding {
	stored := table.NewDynamo(cfg, wiring.DefaultName)
	_, err := stored.Create(t.Context())
	testenv.Check(t, err)
	bindings := sources.Populate(scene.Account{Scope: sandbox.Home})
	apply := api.Request{Action: api.ActionApply}
	for _, b := range bindings {
		spec, err := json.Marshal(b.Spec)
		testenv.Check(t, err)
		apply.Specs = append(apply.Specs, spec)
	}
	// A write that is recent would be believed over a read that contradicts it.
	aWhileAgo := func() time.Time { return time.Now().Add(-2 * time.Minute) }
	noWait := func(context.Context, time.Duration) error { return nil }
	_, err = engine.New(engine.Config{AWS: cfg, Table: stored, Now: aWhileAgo, Sleep: noWait}).Admin(t.Context(), apply)
	testenv.Check(t, err)
	for _, b := range bindings {
		b.Destination.Deregister(b.Want[0])
	}
	sources.DNS.SetAddresses(scene.Database, time.Second, "10.0.3.11")
	return bindings
}

func createQueue(t testenv.TB, cfg aws.Config, name string) (url string) {
	out, err := sqs.NewFromConfig(cfg).CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new(wiring.DefaultName + "-" + name)})
	testenv.Check(t, err)
	return *out.QueueUrl
}

func report(t testenv.TB, world *sandbox.World, bindings []scene.Binding) {
	counts := world.Counts()
	for _, call := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("calls %s %d", call, counts[call])
	}
	for _, b := range bindings {
		if now := b.Destination.Members(); !slices.Equal(now, b.Want[1:]) {
			t.Logf("elb   the destination of %s had %v and now has %v", b.Name, b.Want[1:], now)
		}
	}
}
