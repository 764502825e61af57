// Command app is the CDK app that cdk.json runs. docs/deploy.md lists its settings.
package main

import (
	"fmt"
	"os"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/jsii-runtime-go"

	"github.com/targetsync/targetsync/infra"
)

func main() {
	if err := synthesize(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func synthesize() error {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	if err := infra.AddStacks(app); err != nil {
		return err
	}
	app.Synth(nil)
	return nil
}
