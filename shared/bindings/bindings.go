// Package bindings is what the CLI and the stack need to know of bindings: checking files,
// converting them, their schema, and the permissions of their sources. All of it works offline.
package bindings

import (
	"github.com/targetsync/targetsync/shared/internal/binding"
	"github.com/targetsync/targetsync/shared/internal/binding/document"
	"github.com/targetsync/targetsync/shared/internal/catalog"
)

// MaxFileSize is the size of the largest file that is accepted, so there is no use in reading
// more than one byte past it.
const MaxFileSize = document.MaxFileSize

type (
	// File is one input, YAML or JSON.
	File = binding.File
	// Error is one thing wrong with a file, with its place and a fix.
	Error = binding.Error
	// Errors is everything wrong with some files.
	Errors = binding.Errors
)

// Binding is a valid binding.
type Binding struct {
	Name  string
	Owner string
	// JSON is the canonical text, which is equal for two spellings of one binding.
	JSON string
}

func parser() binding.Parser { return binding.Parser{Kinds: catalog.Kinds()} }

// Validate returns the bindings of all the files in the order written, or none and an Errors.
// Files that hold nothing are no error.
func Validate(files ...File) ([]Binding, error) {
	parsed, err := parser().Parse(files...)
	if err != nil {
		return nil, err
	}
	valid := make([]Binding, len(parsed))
	for i, b := range parsed {
		valid[i] = Binding{Name: b.Name, Owner: b.Owner, JSON: b.JSON()}
	}
	return valid, nil
}

// YAML turns the text of each binding into a YAML document that Validate accepts.
func YAML(specs ...string) ([]byte, error) {
	p := parser()
	parsed := make([]binding.Binding, len(specs))
	for i, spec := range specs {
		var err error
		if parsed[i], err = p.ParseOne(spec); err != nil {
			return nil, err
		}
	}
	return binding.YAML(parsed...), nil
}

// SourceKind is what the stack must provide for one kind of source.
type SourceKind struct {
	// Key is the kind's key in a binding, such as "dns".
	Key string
	// Actions are the IAM actions that reading it can need.
	Actions []string
	// Watched is set if the watcher reads it too.
	Watched bool
}

// SourceKinds returns every kind of source.
func SourceKinds() []SourceKind {
	var kinds []SourceKind
	for _, kind := range catalog.Kinds() {
		kinds = append(kinds, SourceKind{Key: kind.Key, Actions: kind.Actions, Watched: kind.Watched})
	}
	return kinds
}
