package targets_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"countersign.example/countersign/internal/config"
)

func TestTheConfigsInTheDocsAreValid(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/targets*.md")
	if len(pages) == 0 {
		t.Fatal("no pages found")
	}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		blocks := regexp.MustCompile("(?s)```yaml(.*?)```").FindAllStringSubmatch(string(text), -1)
		if err != nil || len(blocks) == 0 {
			t.Fatalf("%s has no config (%v)", page, err)
		}
		for _, block := range blocks {
			nested := "tenants:\n acme:\n  projects:\n   billing:" + strings.ReplaceAll(block[1], "\n", "\n    ")
			if _, err := config.Parse(page, []byte(nested)); err != nil {
				t.Error(err)
			}
		}
	}
}
