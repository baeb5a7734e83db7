package manualtest

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A page is a Markdown file, split into its prose and its Go code.
type page struct {
	path     string
	prose    string
	snippets []snippet
}

type snippet struct {
	line int
	code string
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// readPages moves to the module's root and returns every page in it. Listing all
// folders also tells go test's cache that the result depends on any file in them.
func readPages(t *testing.T) (pages []page) {
	t.Chdir("../../..")
	err := filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != "." && d.Name()[0] == '.':
			return fs.SkipDir
		case filepath.Ext(path) != ".md":
			return nil
		}
		file, err := os.ReadFile(path)
		text := strings.ReplaceAll(string(file), "\r\n", "\n")
		p := page{path: path, prose: fence.ReplaceAllString(text, "")}
		for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
			if text[at[2]:at[3]] == "go" {
				p.snippets = append(p.snippets, snippet{1 + strings.Count(text[:at[4]], "\n"), text[at[4]:at[5]]})
			}
		}
		pages = append(pages, p)
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	return pages
}

var (
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
)

// anchors returns the names that GitHub gives p's headings.
func (p page) anchors() (names []string) {
	for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksResolve(t *testing.T) {
	pages := readPages(t)
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = p.anchors()
	}
	inReadme := map[string]bool{}
	for _, p := range pages {
		for _, m := range link.FindAllStringSubmatch(p.prose, -1) {
			u, err := url.Parse(m[1])
			if err != nil {
				t.Fatalf("%s: %v", p.path, err)
			}
			if u.IsAbs() {
				continue
			}
			target := p.path
			if u.Path != "" {
				target = filepath.Join(filepath.Dir(p.path), u.Path)
			}
			if _, err := os.Stat(target); err != nil || u.Fragment != "" && !slices.Contains(anchors[target], u.Fragment) {
				t.Errorf("%s: the link to %s leads nowhere", p.path, m[1])
			}
			inReadme[target] = inReadme[target] || p.path == "README.md"
		}
	}
	for _, p := range pages {
		if filepath.Dir(p.path) == "docs" && !inReadme[p.path] {
			t.Errorf("README.md has no link to %s", p.path)
		}
	}
}
