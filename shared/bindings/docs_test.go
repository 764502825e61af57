package bindings_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/targetsync/targetsync/shared/bindings"
)

type shape struct {
	Description string
	Enum        []string
	Properties  map[string]shape
	Items       *shape
}

func checkDocumented(t *testing.T, page string, s shape) {
	t.Helper()
	text, err := os.ReadFile(root + page)
	if err != nil {
		t.Error(err)
		return
	}
	if s.Items != nil {
		s = *s.Items
	}
	for key, value := range s.Properties {
		for _, word := range append(value.Enum, key) {
			if !strings.Contains(string(text), "`"+word+"`") {
				t.Errorf("%s does not mention `%s`", page, word)
			}
		}
		if value.Description == "" {
			t.Errorf("%s has no description for the schema", key)
		}
		checkDocumented(t, page, value)
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	var schema struct {
		Definitions struct{ Binding shape } `json:"$defs"`
	}
	if err := json.Unmarshal(must(bindings.Schema()), &schema); err != nil {
		t.Fatal(err)
	}
	checkDocumented(t, "docs/bindings.md", schema.Definitions.Binding)
	for _, kind := range bindings.SourceKinds() {
		settings := schema.Definitions.Binding.Properties["sources"].Items.Properties[kind.Key]
		if len(settings.Properties) == 0 {
			t.Errorf("the schema has no settings for %s", kind.Key)
		}
		checkDocumented(t, "docs/sources/"+kind.Key+".md", settings)
	}
}
