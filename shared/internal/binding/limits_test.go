package binding_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/targetsync/targetsync/shared/internal/binding"
	"github.com/targetsync/targetsync/shared/internal/binding/document"
)

func repeat(count int, format string) string {
	var out strings.Builder
	for i := range count {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

func withTargets(count int) string {
	return "name: a\nsources:\n- static:\n    targets:\n" + repeat(count, "    - i-%017x:65535\n")
}

func TestRoomForRealUse(t *testing.T) {
	for name, text := range map[string]string{
		"documents": repeat(10_000, "---\nname: b%d\nsources: [{probe: {name: db}}]\n"),
		"list":      "- &a {name: a, sources: [{probe: {name: db}}]}\n" + repeat(9_999, "- <<: *a\n  name: b%d\n"),
		"JSON":      "[" + repeat(9_999, `{"name":"b%d","sources":[{"probe":{"name":"db"}}]},`) + canonical + "]",
	} {
		if bindings, problems := parse(text); len(bindings) != 10_000 {
			t.Errorf("%s: got %d bindings, want 10000: %.300v", name, len(bindings), problems)
		}
	}
	large := mustParse(t, withTargets(5000))
	if again := mustParse(t, string(binding.YAML(large))); again.JSON() != large.JSON() {
		t.Error("5,000 targets did not come back from YAML")
	}
}

// The cap is on bytes allocated, which bounds memory and, unlike a clock, is the same on any machine.
func TestLimitsRefuseCheaply(t *testing.T) {
	const allocationCap = 256 << 20
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for _, c := range []struct{ name, text, says string }{
		{"file size", strings.Repeat("#", document.MaxFileSize+1), "larger than 8 MiB"},
		{"document size", "a: [" + strings.Repeat("x,", 4_000_000) + "]", "512 KiB"},
		{"tokens", "a: [" + strings.Repeat("x,", 250_000) + "]", "50000 tokens"},
		{"JSON tokens", `{"a":[` + strings.Repeat("1,", 4_000_000) + "1]}", "50000 tokens"},
		{"brackets", strings.Repeat("[", 40_000), "32 deep"},
		{"JSON brackets", strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "32 deep"},
		{"dashes", strings.Repeat("- ", 40_000) + "x", "32 deep"},
		{"long key", strings.Repeat("k", 200_000) + ": [" + strings.Repeat("x,", 20_000) + "]", "1024 bytes"},
		{"empty values", "a:\n" + strings.Repeat("-\n", 49_000), "1000 empty values"},
		{"aliases", laughs, "aliases expand"},
		{"errors", strings.Repeat("- x\n", 2_000_000), "stopped after 1000 errors"},
		{"keys", repeat(15_000, "k%d: v\n"), "1000 keys"},
		{"bindings", "[" + repeat(binding.MaxBindings, `{"name":"b%d","sources":[{"probe":{"name":"db"}}]},`) + canonical + "]", "more than 20000 bindings"},
		{"sources", "name: a\nsources:\n" + repeat(101, "- probe: {name: n%d}\n"), "101 items"},
		{"destinations", least + "destinations:\n" + repeat(101, "- targetGroup: g%d\n"), "101 items"},
		{"binding size", withTargets(6000), "limit is 131072"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			bindings, problems := parse(c.text)
			runtime.ReadMemStats(&after)
			if bindings != nil || !strings.Contains(problems.Error(), c.says) {
				t.Errorf("got %d bindings and %.300v, want a refusal that says %q", len(bindings), problems, c.says)
			}
			if used := after.TotalAlloc - before.TotalAlloc; used > allocationCap {
				t.Errorf("allocated %d MiB, want at most %d", used>>20, allocationCap>>20)
			}
		})
	}
}

func BenchmarkParseOne(b *testing.B) {
	for name, spec := range map[string]string{"JSON": canonical, "YAML": clean, "5000 targets": mustParse(b, withTargets(5000)).JSON()} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				mustParse(b, spec)
			}
		})
	}
}
