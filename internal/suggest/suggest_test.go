package suggest

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	names := []string{"dns", "ec2", "ecs", "name", "targetGroup", "classicLoadBalancer"}
	for written, want := range map[string]string{
		"nmae": "name", "DNS": "dns", "target_group": "targetGroup", "targetGroupARN": "targetGroup", "classic": "classicLoadBalancer",
		"ecs": "ecs", "ec": "ec2", "x": "", "": "", "--": "", "listener": "", strings.Repeat("name", 100): "",
	} {
		if got, ok := Nearest(written, names); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", written, got, ok, want)
		}
	}
}

func TestDidYouMean(t *testing.T) {
	for written, want := range map[string]string{"ordres": `did you mean "orders"?`, "billing": ""} {
		if got := DidYouMean(written, []string{"orders"}); got != want {
			t.Errorf("DidYouMean(%q) = %q, want %q", written, got, want)
		}
	}
}
