// Package docs checks that the manual's links, bindings and commands hold.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/targetsync/targetsync/shared/bindings"
)

const needsAccount = "<!-- needs an AWS account -->"

var (
	fence   = regexp.MustCompile("(?ms)^(" + needsAccount + "\n)?```(\\w*)\n(.*?)^```$")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// pages gives the text of every Markdown file, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	found := map[string]string{"../README.md": read(t, "../README.md")}
	for _, root := range []string{".", "../examples", "../events"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".md") {
				found[path] = read(t, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return found
}

func anchors(text string) []string {
	var all []string
	for _, match := range heading.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
		plain := regexp.MustCompile(`[^\w\- ]`).ReplaceAllString(strings.ToLower(match[1]), "")
		all = append(all, strings.ReplaceAll(plain, " ", "-"))
	}
	return all
}

func TestLinksLeadSomewhereAndEveryPageIsLinked(t *testing.T) {
	all, linked := pages(t), map[string]bool{}
	for page, text := range all {
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			to := page
			if file != "" {
				to = filepath.Join(filepath.Dir(page), file)
				linked[strings.TrimPrefix(to, "../docs/")] = true
			}
			if _, err := os.Stat(to); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			} else if anchor != "" && !slices.Contains(anchors(read(t, to)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, match[1])
			}
		}
	}
	for page := range all {
		if !strings.HasPrefix(page, "..") && !linked[page] {
			t.Errorf("nothing links to %s", page)
		}
	}
}

func TestBindingsAreValid(t *testing.T) {
	checked := 0
	for page, text := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			if block[2] != "yaml" || !regexp.MustCompile(`(?m)^name:[\s\S]*^sources:`).MatchString(block[3]) {
				continue
			}
			checked++
			if _, err := bindings.Validate(bindings.File{Name: page, Content: []byte(block[3])}); err != nil {
				t.Error(err)
			}
		}
	}
	if checked == 0 {
		t.Error("no binding was found in the docs")
	}
}

func TestCommandsAreTestedOrMarked(t *testing.T) {
	// The first two are the tests themselves; the integration and guide tests run the others.
	tested := regexp.MustCompile(`^(make (demo|test|invoke)|targetsync import)\b`)
	for page, text := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			if block[2] != "sh" || block[1] != "" {
				continue
			}
			for line := range strings.Lines(block[3]) {
				if !tested.MatchString(line) {
					t.Errorf("%s: no test runs %q; test it, or put %s before its block", page, line, needsAccount)
				}
			}
		}
	}
}
