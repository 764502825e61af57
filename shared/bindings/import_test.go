package bindings_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/targetsync/targetsync/shared/bindings"
)

const (
	groupARN = "arn:aws:elasticloadbalancing:eu-west-1:222222222222:targetgroup/web/73e2d6bc24d8a067"
	small    = `kind: TargetGroupBinding
metadata: {name: web, namespace: shop}
spec: {targetGroupName: web, serviceRef: {name: web, port: http}}
`
	list = `apiVersion: v1
kind: List
items:
- apiVersion: elbv2.k8s.aws/v1beta1
  kind: TargetGroupBinding
  metadata:
    name: web
    namespace: shop
    uid: 0c5f
    labels: {team: shop}
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"TargetGroupBinding"}
  spec:
    targetGroupARN: ` + groupARN + `
    iamRoleArnToAssume: arn:aws:iam::222222222222:role/elb
    assumeRoleExternalId: shop
    serviceRef: {name: storefront, port: 80, weight: 1}
    networking:
      ingress: []
    nodeSelector:
      matchLabels: {pool: edge}
      matchExpressions:
      - {key: arch, operator: In, values: [arm64]}
  status: {observedGeneration: 1}
- {kind: Service, metadata: {name: storefront}}
- kind: TargetGroupBinding
  metadata: {name: api}
  spec:
    targetGroupName: api
    serviceRef: {name: api, port: http}
    nodeSelector:
      matchExpressions:
      - {key: spot, operator: DoesNotExist}
`
)

func importText(text string) (bindings.Imported, error) {
	return bindings.Import(bindings.ImportOptions{Cluster: "prod", Owner: "team"}, bindings.File{Name: "f", Content: []byte(text)})
}

func TestImport(t *testing.T) {
	got, err := importText(list)
	if err != nil {
		t.Fatal(err)
	}
	want := must(bindings.Validate(bindings.File{Content: []byte(`
- name: shop.web
  owner: team
  sources: [{kubernetes: {cluster: prod, namespace: shop, service: storefront, port: 80, nodeSelector: {pool: edge, arch: arm64}}}]
  destinations: [{targetGroup: "` + groupARN + `", role: "arn:aws:iam::222222222222:role/elb", externalId: shop}]
  policy: {foreign: adopt}
- name: default.api
  owner: team
  sources: [{kubernetes: {cluster: prod, service: api, port: http}}]
  destinations: [{targetGroup: api}]
  policy: {foreign: adopt, mode: observe}
`)}))
	for _, imported := range [][]bindings.Binding{got.Bindings, must(bindings.Validate(bindings.File{Content: got.YAML}))} {
		if diff := cmp.Diff(want, imported); diff != "" {
			t.Errorf("bindings (-want +got):\n%s", diff)
		}
	}
	wantNotes := []string{
		`f:10:5: shop.web: "metadata.labels"`, `shop.web: "spec.serviceRef.weight"`, `f:19:5: shop.web: "spec.networking"`,
		`skipped "storefront" of kind "Service"`, `default.api: "spec.nodeSelector.matchExpressions[0]"`, `f:27:3: default.api: the manifest has no namespace`,
	}
	if len(got.Notes) != len(wantNotes) {
		t.Fatalf("notes:\n%v\nwant %d", bindings.Errors(got.Notes), len(wantNotes))
	}
	for i, note := range got.Notes {
		if !strings.Contains(note.Error(), wantNotes[i]) {
			t.Errorf("note %d = %v, want it to hold %s", i, note, wantNotes[i])
		}
	}
}

func TestImportKeepsLongNamesApart(t *testing.T) {
	named := func(end string) string { return strings.Replace(small, "web", strings.Repeat("w", 200)+end, 1) }
	if got, err := importText(named("a") + "---\n" + named("b")); len(got.Bindings) != 2 {
		t.Errorf("got %d bindings, want 2: %v", len(got.Bindings), err)
	}
}

func TestImportRefuses(t *testing.T) {
	edited := func(old, replacement string) string { return strings.Replace(small, old, replacement, 1) }
	for text, want := range map[string]string{
		"kind: List\nitems: []":                            "holds no TargetGroupBinding",
		"name: orders":                                     "f:1:1: this is not a Kubernetes manifest",
		small + "---\n" + small:                            "f:5:1: a second TargetGroupBinding",
		small + "kind: x":                                  "f:4:1: duplicate key",
		edited(", port: http", ""):                         "no spec.serviceRef.port",
		edited("targetGroupName: web, ", ""):               "no spec.targetGroupARN",
		edited("Name: web", "ARN: $ARN"):                   `f:1:1: shop.web: targetGroup "$ARN"`,
		edited("spec: {", "spec: {nodeSelector: {a: b}, "): "not a label selector",
	} {
		if got, err := importText(text); err == nil || !strings.Contains(err.Error(), want) || got.Bindings != nil {
			t.Errorf("got %v, want an error that says %q, for\n%s", err, want, text)
		}
	}
	if _, err := bindings.Import(bindings.ImportOptions{}, bindings.File{Content: []byte(small)}); err == nil || !strings.Contains(err.Error(), "cluster") {
		t.Errorf("with no cluster: %v, want an error that asks for one", err)
	}
}
