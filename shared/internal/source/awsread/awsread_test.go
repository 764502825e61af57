package awsread

import (
	"fmt"
	"testing"
)

func TestNearest(t *testing.T) {
	var many []string
	for i := range 500 {
		many = append(many, fmt.Sprintf("other-%03d", 499-i))
	}
	for _, c := range []struct {
		names []string
		want  string
	}{
		{nil, "none"},
		{[]string{"billing", "orders", "orders"}, `"orders", "billing"`},
		{[]string{"a\x1b[2J"}, `"a\x1b[2J"`},
		{append(many, "orders"), `"orders", "other-000", "other-001", "other-002", "other-003", "other-004", "other-005", "other-006", "other-007", "other-008" and more`},
	} {
		if got := Nearest("ordres", c.names); got != c.want {
			t.Errorf("Nearest of %d names = %s, want %s", len(c.names), got, c.want)
		}
	}
}

func TestParseSubject(t *testing.T) {
	want := Subject{Type: "task/prod", ID: "abc", Account: "111122223333", Region: "us-east-1"}
	const stored = "task/prod/abc@111122223333/us-east-1"
	if got, ok := parseSubject(stored, "task/prod"); !ok || got != want || got.String() != stored {
		t.Errorf("parseSubject(%q) = %v, %t", stored, got, ok)
	}
	for _, other := range []string{"", "pod/web-1", "task/prod/abc", "task/prod/@1/r", "task/prod-2/abc@111122223333/us-east-1"} {
		if got, ok := parseSubject(other, "task/prod"); ok {
			t.Errorf("parseSubject(%q) = %v, want none", other, got)
		}
	}
}
