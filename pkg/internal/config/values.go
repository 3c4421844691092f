package config

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Each kind of single value has a type that checks itself. The YAML library adds the line to the error.
type (
	// Path is a path as CleanPath returns it.
	Path string

	boolean    bool
	overcommit float64
	amount     struct{ *volume.Amount }
	selector   struct{ labels.Selector }
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) error { return parseInto((*string)(p), text, CleanPath) }

func (b *boolean) UnmarshalText(text []byte) error {
	return parseInto((*bool)(b), text, volume.ParseBool)
}

func (o *overcommit) UnmarshalText(text []byte) error {
	return parseInto((*float64)(o), text, parseOvercommit)
}

func (a *amount) UnmarshalText(text []byte) error { return parseInto(&a.Amount, text, parseAmount) }

func (s *selector) UnmarshalText(text []byte) error {
	return parseInto(&s.Selector, text, parseSelector)
}

func parseInto[T any](target *T, text []byte, parse func(string) (T, error)) error {
	value, err := parse(strings.TrimSpace(string(text)))
	if err != nil {
		return fmt.Errorf("%.100q: %w", text, err)
	}
	*target = value
	return nil
}
