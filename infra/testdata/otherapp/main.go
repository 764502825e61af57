package main

import (
	"log"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/jsii-runtime-go"

	"github.com/targetsync/targetsync/infra"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)

	platform := awscdk.NewStack(app, jsii.String("platform"), nil)
	syncer, err := infra.NewSyncer(platform, "Syncer", infra.SyncerProps{
		AssumeRoleArns: []string{"arn:aws:iam::222222222222:role/targetsync"},
		Grants:         infra.Grants{WritableTags: map[string]string{"targetsync": "allowed"}},
	})
	if err != nil {
		log.Fatal(err)
	}

	shop := awscdk.NewStack(app, jsii.String("shop"), nil)
	group := awscdk.Fn_ImportValue(jsii.String("orders-target-group-arn"))
	_, err = infra.NewBinding(shop, "Orders", infra.BindingProps{Syncer: syncer, Spec: `
name: orders
sources:
  - dns: {name: orders.example.com, port: 5432}
destinations:
  - targetGroup: ` + *group})
	if err != nil {
		log.Fatal(err)
	}

	// Deploy this one with the credentials of account 222222222222.
	partner := awscdk.NewStack(app, jsii.String("partner"), nil)
	_, err = infra.NewRemoteRole(partner, "Sync", infra.RemoteRoleProps{
		SyncerAccount: "111122223333",
		SyncerRegion:  "eu-west-1",
	})
	if err != nil {
		log.Fatal(err)
	}

	app.Synth(nil)
}
