package table

import (
	"net/netip"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Fit says how a column gives way when the table is too wide.
type Fit int

const (
	// Whole cells are never shortened.
	Whole Fit = iota
	// Name cells lose their middle, since names tend to differ at their ends.
	Name
	// Hostname cells first lose their domain.
	Hostname
)

const (
	ellipsis = "..."
	// narrowest is the least width at which a shortened name can still be recognised.
	narrowest = 9
)

// cells is one column as text.
type cells struct {
	title string
	texts []string
	fit   Fit
}

func widthsOf(grid []cells) []int {
	widths := make([]int, len(grid))
	for i, column := range grid {
		widths[i] = len(column.title)
		for _, text := range column.texts {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	return widths
}

// excess returns how far columns of these widths reach beyond Width.
func excess(widths []int) int {
	total := len(gap) * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	return total - Width
}

// squeeze shortens names until the table fits, the longest first.
func squeeze(grid []cells) {
	if excess(widthsOf(grid)) <= 0 {
		return
	}

	for i, column := range grid {
		if column.fit != Hostname {
			continue
		}
		short := mapped(column.texts, withoutDomain)
		if distinct(short) == distinct(column.texts) {
			grid[i].texts = short
		}
	}

	widths := widthsOf(grid)
	for range excess(widths) {
		widest := -1
		for i, column := range grid {
			canShrink := column.fit != Whole && widths[i] > max(narrowest, len(column.title))
			if canShrink && (widest < 0 || widths[i] > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}

	for i, column := range grid {
		if column.fit != Whole {
			grid[i].texts = elideAll(column.texts, widths[i])
		}
	}
}

// withoutDomain returns a host's first label. An address stays whole.
func withoutDomain(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	label, _, _ := strings.Cut(name, ".")
	return label
}

// elideAll cuts every text at one place: as near to the middle as leaves the most of them different.
func elideAll(texts []string, width int) []string {
	kept := width - len(ellipsis)
	wanted := distinct(texts)

	best, most := texts, 0
	for offset := 0; offset <= (kept+1)/2 && most < wanted; offset++ {
		for _, head := range []int{min(kept/2+offset, kept), max(kept/2-offset, 0)} {
			short := mapped(texts, func(text string) string { return elide(text, head, kept-head) })
			count := distinct(short)
			if count > most {
				best, most = short, count
			}
		}
	}
	return best
}

func elide(text string, head, tail int) string {
	runes := []rune(text)
	if len(runes) <= head+len(ellipsis)+tail {
		return text
	}
	return string(runes[:head]) + ellipsis + string(runes[len(runes)-tail:])
}

func distinct(texts []string) int { return sets.New(texts...).Len() }

func mapped(texts []string, change func(string) string) []string {
	changed := make([]string, len(texts))
	for i, text := range texts {
		changed[i] = change(text)
	}
	return changed
}

// MayShow reports whether a table may show a host's name as this text: without its domain, its middle, or both.
func MayShow(text, name string) bool {
	head, tail, isElided := strings.Cut(text, ellipsis)
	for _, whole := range []string{name, withoutDomain(name)} {
		rest, hasHead := strings.CutPrefix(whole, head)
		if text == whole || (isElided && len(text) >= narrowest && hasHead && strings.HasSuffix(rest, tail)) {
			return true
		}
	}
	return false
}
