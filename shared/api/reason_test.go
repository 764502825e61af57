package api_test

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func found(t *testing.T, file, pattern string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		words = append(words, string(match[1]))
	}
	slices.Sort(words)
	return words
}

func TestEveryReasonHasOneRowInTheDocs(t *testing.T) {
	codes := found(t, "reason.go", `Reason = "(\w+)"`)
	rows := found(t, "../../docs/reasons.md", "(?m)^\\| `(\\w+)`")
	if len(codes) == 0 || !slices.Equal(codes, rows) {
		t.Errorf("the codes and the rows of docs/reasons.md differ:\ncodes %v\nrows  %v", codes, rows)
	}
}
