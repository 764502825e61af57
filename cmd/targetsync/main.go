// Command targetsync keeps the targets of AWS load balancers in step with where the backends are.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/targetsync/targetsync/cmd/targetsync/internal/cli"
	"github.com/targetsync/targetsync/cmd/targetsync/internal/demo"
)

// version is set by the linker in a release build.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one is no longer caught.
	context.AfterFunc(ctx, stop)
	app := cli.App{Version: version, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}
	app.Extra = append(app.Extra, demo.Command(app.Color()))
	os.Exit(app.Run(ctx, os.Args[1:]...))
}
