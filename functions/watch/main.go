// The watch function follows DNS and Kubernetes, and queues the bindings whose sources change.
package main

import (
	"context"
	"encoding/json"

	"github.com/targetsync/targetsync/functions/internal/boot"
	"github.com/targetsync/targetsync/shared/engine"
)

func main() {
	boot.Start(func(env boot.Env) func(context.Context, json.RawMessage) (struct{}, error) {
		e := engine.New(engine.Config{AWS: env.AWS, Table: env.Table, Events: env.Events, Log: env.Log})
		return func(ctx context.Context, _ json.RawMessage) (struct{}, error) { return struct{}{}, e.Watch(ctx) }
	})
}
