package rig_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/targetsync/targetsync/internal/rig"
	"github.com/targetsync/targetsync/internal/sandbox"
)

func TestRunFollowsDNSAndStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := story{rig.New(rig.Options{RealTime: true}), t}
		defer s.Close()
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- s.Engine.Run(ctx) }()
		synctest.Wait()

		s.DNS.SetAddresses(db, 5*time.Second, "10.0.1.10")
		group := s.CreateGroup(sandbox.Group{Name: "orders"})
		s.ok(s.Apply(ctx, "name: orders\nsources:\n- dns: {name: "+db+"}\ndestinations:\n- targetGroup: orders"))
		time.Sleep(12 * time.Second)
		s.DNS.SetAddresses(db, 5*time.Second, "10.0.2.20")
		time.Sleep(6 * time.Second)
		s.want("members", group.Members(), "[10.0.2.20:80]")
		cancel()
		s.ok(nil, <-stopped)
	})
}
