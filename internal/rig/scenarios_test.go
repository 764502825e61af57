package rig_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/targetsync/targetsync/internal/rig"
	"github.com/targetsync/targetsync/internal/sandbox"
	"github.com/targetsync/targetsync/internal/sandbox/ec2"
	"github.com/targetsync/targetsync/internal/sandbox/eks"
	"github.com/targetsync/targetsync/internal/sandbox/kube"
	"github.com/targetsync/targetsync/internal/wiring"
)

const db = "orders-db.c1.us-east-1.rds.amazonaws.com"

type story struct {
	*rig.Rig
	t *testing.T
}

func begin(t *testing.T) story {
	s := story{rig.New(rig.Options{}), t}
	t.Cleanup(s.Close)
	s.DNS.SetAddresses(db, 5*time.Second, "10.0.1.10")
	return s
}

func (s story) ok(_ any, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s story) want(what string, got any, want string) {
	s.t.Helper()
	if fmt.Sprint(got) != want {
		s.t.Errorf("%s = %v, want %s", what, got, want)
	}
}

func (s story) bind(name, source string) *sandbox.Destination {
	group := s.CreateGroup(sandbox.Group{Name: name})
	s.ok(s.Apply(s.t.Context(), fmt.Sprintf("name: %s\nsources:\n- %s\ndestinations:\n- targetGroup: %[1]s", name, source)))
	s.ok(nil, s.Drain(s.t.Context()))
	return group
}

func TestFailover(t *testing.T) {
	s := begin(t)
	group := s.bind("orders", "dns: {name: "+db+", primary: true}")
	s.ok(s.Deliver(t.Context(), rig.Failover("orders-db")))
	s.ok(nil, s.AdvanceUnswept(t.Context(), 20*time.Second))
	s.DNS.SetAddresses(db, 5*time.Second, "10.0.2.20")
	s.ok(nil, s.AdvanceUnswept(t.Context(), 5*time.Second))
	s.want("members", group.Members(), "[10.0.2.20:80]")
	s.ok(nil, s.AdvanceUnswept(t.Context(), 5*time.Minute))
	s.want("follow-ups left", s.Events.Len(), "0")
}

func TestPrivateLink(t *testing.T) {
	s := begin(t)
	cluster := kube.Start(s.World, eks.Mount(s.World), "prod")
	t.Cleanup(cluster.Close)
	cluster.PutService(kube.Service{Name: "web/assets", ExternalName: "s3.example.com", Ports: []kube.Port{{Port: 443}}})
	s.DNS.SetAddresses("s3.example.com", time.Minute, "10.0.1.20", "10.0.2.20")
	group := s.bind("assets", "kubernetes: {cluster: prod, namespace: web, service: assets, port: 443}")
	s.DNS.SetAddresses("s3.example.com", time.Minute, "10.0.1.20", "10.0.3.20")
	s.ok(nil, s.Advance(t.Context(), time.Minute))
	s.want("members", group.Members(), "[10.0.1.20:443 10.0.3.20:443]")
}

func TestNoEvent(t *testing.T) {
	s := begin(t)
	cloud := ec2.Mount(s.World)
	cloud.CreateInterface(ec2.Interface{Description: "broker", IPv4: "10.0.1.30"})
	old := cloud.CreateInterface(ec2.Interface{Description: "broker", IPv4: "10.0.2.30"})
	group := s.bind("broker", "networkInterfaces: {description: broker}")
	cloud.ReplaceInterface(old.ID, "10.0.2.31")
	s.ok(nil, s.Advance(t.Context(), time.Minute))
	s.want("members", group.Members(), "[10.0.1.30:80 10.0.2.31:80]")
	s.ResetCalls()
	outcome, err := s.Deliver(t.Context(), rig.APICall("ec2", "CreateNetworkInterface", nil))
	s.ok(nil, err)
	s.want("woken", outcome.Bindings, "[broker]")
	s.want("writes", s.Count("RegisterTargets")+s.Count("DeregisterTargets"), "0")
}

func TestEventStorm(t *testing.T) {
	for _, copies := range []int{50, 1000} {
		s := begin(t)
		for i := range 199 {
			s.bind(fmt.Sprint("other-", i), "static: {targets: [10.0.9.9]}")
		}
		group := s.bind("orders", "dns: {name: "+db+"}")
		s.ok(nil, s.AdvanceUnswept(t.Context(), time.Minute))
		s.SetQuirks(sandbox.Quirks{RateLimits: true})
		s.ResetCalls()
		s.ok(s.Deliver(t.Context(), rig.Failover("unused")))
		s.want("calls for an event that concerns no binding", s.Counts(), "map[]")

		before := s.Sum(wiring.MetricPasses)
		group.Deregister("10.0.1.10:80")
		s.Fail(sandbox.Fault{Match: sandbox.Match{Operation: "RegisterTargets"}, Err: sandbox.Throttled, Times: 2})
		for range copies {
			s.ok(s.Dispatch(t.Context(), rig.Deregistration(group.ARN())))
		}
		s.ok(nil, s.AdvanceUnswept(t.Context(), 10*time.Minute))
		s.want("members", group.Members(), "[10.0.1.10:80]")
		s.want("register attempts", s.Count("RegisterTargets"), "3")
		s.want("calls for other groups", len(s.Calls(sandbox.Match{Resource: "other-"})), "0")
		if passes := s.Sum(wiring.MetricPasses) - before; passes > 5 {
			t.Errorf("%d events cost %d passes, want at most 5", copies, passes)
		}
	}
}

func TestOnlyMalformedMessagesAreDeadLetters(t *testing.T) {
	s := begin(t)
	group := s.bind("orders", "dns: {name: "+db+"}")
	s.Fail(sandbox.Fault{Match: sandbox.Match{Operation: "DescribeTargetHealth"}, Err: sandbox.Throttled})
	s.Events.SendBody("orders")
	s.ok(s.Deliver(t.Context(), rig.Deregistration(group.ARN())))
	s.ok(nil, s.Advance(t.Context(), 15*time.Minute))
	s.want("dead letters and messages left", []int{len(s.Events.DeadLetters()), len(s.Sweeps.DeadLetters()), s.Events.Len()}, "[1 0 0]")
}

func TestEverySampleRunsThroughItsHandler(t *testing.T) {
	files, _ := filepath.Glob("../../events/*.json")
	if len(files) == 0 {
		t.Fatal("no samples")
	}
	for _, file := range files {
		name := filepath.Base(file)
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.bind("orders", "dns: {name: "+db+"}")
			payload, err := os.ReadFile(file)
			s.ok(nil, err)
			switch kind, _, _ := strings.Cut(name, "-"); kind {
			case "admin":
				s.ok(s.Engine.Invoke(t.Context(), payload))
			case "sqs":
				var batch events.SQSEvent
				s.ok(nil, json.Unmarshal(payload, &batch))
				resp, err := s.Engine.Reconcile(t.Context(), batch)
				s.want("failures", []any{resp.BatchItemFailures, err}, "[[] <nil>]")
			default:
				outcome, err := s.Deliver(t.Context(), payload)
				s.ok(nil, err)
				want := "NoBinding"
				for part, reason := range map[string]string{"rds-": "", "dynamodb": "", "schedule": "", "omitted": "", "failed": "FailedCall", "-register-targets.": "OwnCall"} {
					if strings.Contains(name, part) {
						want = reason
					}
				}
				s.want("skipped", outcome.Skipped, want)
			}
		})
	}
}
