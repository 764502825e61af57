package infra

import (
	"slices"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
)

const bindingType = "Custom::TargetSyncBinding"

func TestBindingBesideItsSyncerIsRetained(t *testing.T) {
	tpl := leanStack(t)
	binding := tpl.one(t, bindingType, "")
	same(t, "policies", []string{binding.DeletionPolicy, binding.UpdateReplacePolicy}, []string{"RetainExceptOnCreate", "Delete"})
	for id, r := range tpl.Resources {
		needed := r.Type == "AWS::EKS::AccessEntry" || tpl.physicalName(r) == "lean-admin"
		if needed && !slices.Contains(binding.DependsOn, id) {
			t.Errorf("the binding does not wait for %s", id)
		}
	}
}

func TestBindingInItsOwnStackIsDeleted(t *testing.T) {
	app := constructsApp(t)
	tpl := app.template(t, "shop")
	binding := tpl.one(t, bindingType, "")
	same(t, "deletion policy", binding.DeletionPolicy, "Delete")
	same(t, "spec", tpl.get(binding, "Spec"), dnsBinding+"destinations: [{targetGroup: <Group>}]")
	tpl.expect(t, binding, `{"ServiceToken": "arn:<Partition>:lambda:<Region>:<AccountId>:function:lean-admin", "ServiceTimeout": "300"}`)
	if !slices.Contains(app.dependencies["shop"], "home") {
		t.Errorf("the binding's stack depends on %v, not on the Syncer's", app.dependencies["shop"])
	}
}

func TestBindingIsCheckedAtSynth(t *testing.T) {
	token := *awscdk.Aws_ACCOUNT_ID()
	for name, tc := range map[string]struct {
		props BindingProps
		want  []string
	}{
		"valid":          {BindingProps{Spec: dnsBinding}, nil},
		"tokens":         {BindingProps{Spec: "name: a\nsources: [{dns: {name: " + token + ", port: " + token + "}, role: " + token + "}]"}, nil},
		"misspelt key":   {BindingProps{Spec: dnsBinding + "polcy: {}"}, []string{"spec: Orders:3:1", "policy"}},
		"beside a token": {BindingProps{Spec: dnsBinding + "destinations: [{targetGroup: " + token + ", port: 99999}]"}, []string{"99999"}},
		"empty":          {BindingProps{}, []string{"spec:", "empty"}},
		"two":            {BindingProps{Spec: dnsBinding + "---\nname: b\nsources: [{dns: {name: b.example.com}}]"}, []string{"holds 2 bindings"}},
		"two syncers":    {BindingProps{Spec: dnsBinding, Syncer: &Syncer{}, SyncerName: "other"}, []string{"syncerName:"}},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, tc.props.validate("Orders"), tc.want...) })
	}
}
